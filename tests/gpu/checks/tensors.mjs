// Tensors that stay on the GPU.
import { ADDER_FEEDS, adder, caster, floats } from '../../api/models.mjs';
import { expectEqual, expectError } from '../../support/expect.mjs';
import { model, node, typeCode } from '../../support/onnx.mjs';
import { USAGE } from './rig.mjs';

const STAYS = { preferredOutputLocation: 'gpu-buffer' };
const IDENTITY = model({
  inputs: { x: ['float32'] },
  outputs: { y: ['float32'] },
  nodes: [node('Identity', ['x'], ['y'])],
});

export const tensorChecks = {
  async 'leaves the chosen outputs on the GPU'(rig) {
    const preferredOutputLocation = { sum: 'gpu-buffer', unknown: 'gpu-buffer' };
    const { sum, negated } = await (await rig.open(adder(), { preferredOutputLocation })).run(ADDER_FEEDS);
    expectEqual([sum.location, sum.dims, negated.location, negated.data], ['gpu-buffer', [1, 3], 'cpu', [-1, -2, -3]]);
    expectEqual(await sum.getData(true), [11, 22, 33]);
  },

  async 'gives an empty output, and any on wasm, as a CPU tensor'(rig, { InferenceSession }) {
    const { sum } = await (await rig.open(adder(), STAYS)).run({ x: floats([0, 3], []) });
    expectEqual([sum.location, sum.dims], ['cpu', [0, 3]]);
    expectEqual((await (await InferenceSession.create(adder(), STAYS)).run(ADDER_FEEDS)).sum.data, [11, 22, 33]);
  },

  async 'keeps each output until it is disposed, past later runs and the session'(rig) {
    const session = await rig.open(adder(), STAYS);
    const sums = [];
    for (let i = 0; i < 5; i++) sums.push((await session.run({ x: floats([1, 3], [i, i, i]) }, ['sum'])).sum);
    await session.release();
    for (const [i, sum] of sums.entries()) expectEqual(await sum.getData(), [10 + i, 20 + i, 30 + i]);
  },

  async "feeds one session's output to another, even if it is disposed at once"(rig) {
    const [first, second] = [await rig.open(adder(), STAYS), await rig.open(adder())];
    const { sum } = await first.run(ADDER_FEEDS);
    const running = second.run({ x: sum });
    sum.dispose();
    await first.run({ x: floats([1, 3], [7, 7, 7]) });
    expectEqual((await running).sum.data, [21, 42, 63]);
  },

  async 'reads a buffer that has the STORAGE usage alone'(rig) {
    const x = rig.upload(ADDER_FEEDS.x);
    expectEqual((await (await rig.open(adder())).run({ x })).sum.data, [11, 22, 33]);
    expectEqual((await (await rig.open(IDENTITY)).run({ x })).y.data, [1, 2, 3]);
    const { y } = await (await rig.open(IDENTITY, STAYS)).run({ x });
    x.gpuBuffer.destroy();
    expectEqual(await y.getData(), [1, 2, 3]);
  },

  async 'carries narrow and wide types in buffers'(rig) {
    const stored = {
      uint8: Uint8Array.of(1, 0, 255),
      bool: Uint8Array.of(1, 0, 1),
      float16: Uint16Array.of(0x3c00, 0, 0x4000),
      int64: BigInt64Array.of(-(2n ** 40n), 0n, 2n),
    };
    const values = { uint8: [1, 0, 255], bool: [1, 0, 1], float16: [1, 0, 2], int64: [-(2 ** 40), 0, 2] };
    for (const [type, data] of Object.entries(stored)) {
      const to = await rig.open(caster('float32', type, typeCode(type)), STAYS);
      const from = await rig.open(caster(type, 'float32', typeCode('float32')));
      const { y } = await to.run({ x: floats([3], values[type]) });
      expectEqual([y.location, (await from.run({ x: y })).y.data], ['gpu-buffer', values[type]]);
      expectEqual(new data.constructor((await y.getData()).buffer), data);
    }
  },

  async 'fills a preallocated buffer, and nothing past the tensor'(rig, { Tensor }) {
    const whole = rig.upload(floats([2, 3], [0, 0, 0, 7, 8, 9]));
    const sum = Tensor.fromGpuBuffer(whole.gpuBuffer, { dataType: 'float32', dims: [1, 3] });
    const session = await rig.open(adder());
    expectEqual((await session.run(ADDER_FEEDS, { sum })).sum === sum, true);
    expectEqual((await session.run({ x: whole })).negated.data, [-11, -22, -33, -7, -8, -9]);
  },

  async 'writes an output over its own input'(rig) {
    const x = rig.upload(ADDER_FEEDS.x);
    const session = await rig.open(adder());
    for (let i = 0; i < 4; i++) await session.run({ x }, { sum: x });
    expectEqual((await session.run({ x })).sum.data, [51, 102, 153]);
  },

  async 'refuses a buffer that cannot hold the tensor'(rig, { InferenceSession, Tensor }) {
    const session = await rig.open(adder());
    const x = rig.upload(ADDER_FEEDS.x);
    const long = Tensor.fromGpuBuffer(x.gpuBuffer, { dataType: 'float32', dims: [2, 3] });
    await expectError(session.run({ x: long }), /"x"/, /24 bytes, not 12/);
    await expectError(session.run({ x: rig.upload(ADDER_FEEDS.x, USAGE.copySource) }), /"x"/, /STORAGE/);
    await expectError(session.run({ x }, { sum: rig.upload(floats([3], [0, 0, 0])) }), /"sum"/, /\[3\]/);
    await expectError((await InferenceSession.create(adder())).run({ x }), /"x"/, /gpu/i);
    expectEqual((await session.run({ x })).sum.data, [11, 22, 33]);
  },
};
