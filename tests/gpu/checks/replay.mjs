// What a warm run asks of the device, and what happens at its limits.
import { floats, noise, product } from '../../api/models.mjs';
import { expectClose, expectEqual } from '../../support/expect.mjs';
import { model, node, typeCode } from '../../support/onnx.mjs';
import { devicesOf, intercept } from './rig.mjs';

const FLOATS = ['float32'];

/** Has shape arithmetic, a reduction and a product. */
export const LAYERS = model({
  inputs: { x: ['float32', ['rows', 8]] },
  outputs: { y: FLOATS },
  weights: { w: noise([8, 8], 1) },
  nodes: [
    node('MatMul', ['x', 'w'], ['a']),
    node('Softmax', ['a'], ['b']),
    node('Shape', ['x'], ['shape']),
    node('Reshape', ['b', 'shape'], ['y']),
  ],
});

const firstOutput = async (session, feeds) => Object.values(await session.run(feeds))[0].data;

/** Runs on both, and expects the GPU to have done all the work. */
export async function expectAsOnCpu(rig, { InferenceSession }, bytes, feeds) {
  const [gpu, cpu] = [await rig.open(bytes), await InferenceSession.create(bytes)];
  expectClose(await firstOutput(gpu, feeds), await firstOutput(cpu, feeds));
  expectEqual(devicesOf(gpu), ['gpu']);
}

export const replayChecks = {
  async 'replays with one submit and makes nothing, whatever the inputs hold'(rig, { InferenceSession }) {
    const [gpu, cpu] = [await rig.open(LAYERS), await InferenceSession.create(LAYERS)];
    for (let seed = 0; seed < 6; seed++) {
      const feeds = { x: noise([5, 8], seed) };
      const calls = await rig.count(async () =>
        expectClose(await firstOutput(gpu, feeds), await firstOutput(cpu, feeds)),
      );
      if (seed) expectEqual(calls, { submit: 1 });
      else expectEqual([calls.createComputePipelineAsync, calls.createComputePipeline ?? 0], [2, 0]);
    }
  },

  async 'compiles nothing for a new length in a known bucket, and never replays the last one'(rig) {
    const { bytes, expectRight } = product(12, 8);
    const session = await rig.open(bytes);
    for (const rows of [2, 3, 400]) await expectRight(session, rows);
    const calls = await rig.count(async () => {
      for (const rows of [4, 4, 4, 5, 5, 5, 300, 300, 300, 299, 2]) await expectRight(session, rows);
    });
    expectEqual([calls.createComputePipelineAsync ?? 0, calls.submit], [0, 11]);
  },

  async 'runs float64 on the CPU between its neighbours on the GPU, and says why'(rig) {
    const nodes = [
      node('Relu', ['x'], ['a']),
      node('Cast', ['a'], ['b'], { to: typeCode('float64') }),
      node('Add', ['b', 'large'], ['c']),
      node('Sub', ['c', 'large'], ['d']),
      node('Cast', ['d'], ['e'], { to: typeCode('float32') }),
      node('Neg', ['e'], ['y']),
    ];
    const weights = { large: { type: 'float64', dims: [], data: Float64Array.of(2 ** 40) } };
    const session = await rig.open(model({ inputs: { x: FLOATS }, outputs: { y: FLOATS }, weights, nodes }));
    expectEqual(await firstOutput(session, { x: floats([2], [1, 3]) }), [-1, -3]);
    expectEqual(
      session
        .placement()
        .map(({ device, reason, nodes }) => [device, reason ?? '', nodes.map((n) => n.operator).sort()]),
      [
        ['gpu', '', ['Relu']],
        ['cpu', 'WebGPU has no float64', ['Add', 'Cast', 'Cast', 'Sub']],
        ['gpu', '', ['Neg']],
      ],
    );
  },

  async 'takes more workgroups than one axis may have'(rig) {
    const nodes = [node('Add', ['a', 'b'], ['y'])];
    const session = await rig.open(model({ inputs: { a: FLOATS, b: FLOATS }, outputs: { y: FLOATS }, nodes }));
    let groups = 0;
    intercept(rig.device, 'createCommandEncoder', (create) => {
      const encoder = create();
      intercept(encoder, 'beginComputePass', (begin, options) => {
        const pass = begin(options);
        intercept(pass, 'dispatchWorkgroups', (dispatch, x, y) => {
          groups = x * y;
          dispatch(x, y);
        });
        return pass;
      });
      return encoder;
    });
    const steps = (dims, step) =>
      floats(
        dims,
        Array.from({ length: dims[0] }, (_, i) => i * step),
      );
    const y = await firstOutput(session, { a: steps([2051, 1], 2053), b: steps([2053], 1) });
    expectEqual([groups > 65535, y.length, y.findIndex((value, i) => value !== i)], [true, 2051 * 2053, -1]);
  },

  async 'takes more operands than bindings'(rig, ort) {
    const feeds = Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`x${i}`, noise([3, 5], i)]));
    const names = Object.keys(feeds);
    const inputs = Object.fromEntries(names.map((name) => [name, FLOATS]));
    for (const joining of [node('Sum', names, ['y']), node('Concat', names, ['y'], { axis: 1 })])
      await expectAsOnCpu(rig, ort, model({ inputs, outputs: { y: FLOATS }, nodes: [joining] }), feeds);
  },

  async 'splits a weight that one binding cannot hold, and takes a larger input in tiles'(rig, ort) {
    const most = 1 << 14;
    const limits = { maxBufferSize: most, maxStorageBufferBindingSize: most, maxStorageBuffersPerShaderStage: 8 };
    Object.defineProperty(rig.device, 'limits', { value: limits });
    const bytes = model({
      inputs: { ids: ['int32'] },
      outputs: { y: FLOATS },
      weights: { table: noise([301, 32], 1) },
      nodes: [node('Gather', ['table', 'ids'], ['x']), node('Gemm', ['x', 'table'], ['y'], { transB: 1 })],
    });
    const ids = (...list) => ({ ids: { type: 'int32', dims: [list.length], data: Int32Array.from(list) } });
    await expectAsOnCpu(rig, ort, bytes, ids(0, 127, 128, 300));
    await expectAsOnCpu(rig, ort, bytes, ids(0, 1, 127, 128, 255, 256, 300));

    const wide = product(40, 4);
    const session = await rig.open(wide.bytes);
    await wide.expectRight(session, 103);
    expectEqual([...new Set(session.placement().map(({ device }) => device))], ['gpu']);
    expectEqual(
      [...rig.buffers].every(({ size }) => size <= most),
      true,
    );
  },
};
