// Drivers and browsers that are stricter, or less reliable, than the one that the tests run on.
import { ADDER_FEEDS, adder, expectAdds, floats, noise } from '../../api/models.mjs';
import { eventually, expectEqual, expectError } from '../../support/expect.mjs';
import { model, node } from '../../support/onnx.mjs';
import { expectAsOnCpu } from './replay.mjs';
import { intercept } from './rig.mjs';

const FLOATS = ['float32'];
const never = () => new Promise(() => {});
const unary = (op, attributes) =>
  model({ inputs: { x: FLOATS }, outputs: { y: FLOATS }, nodes: [node(op, ['x'], ['y'], attributes)] });

export const driverChecks = {
  async 'shows the compiler no infinity or NaN in a reduction or a pool'(rig, ort) {
    const texts = [];
    intercept(
      rig.device,
      'createShaderModule',
      (create, descriptor) => texts.push(descriptor.code) && create(descriptor),
    );
    for (const bytes of [unary('ReduceMax'), unary('ReduceMin'), unary('MaxPool', { kernel_shape: [2, 2] })]) {
      await expectAsOnCpu(rig, ort, bytes, { x: noise([1, 4, 9, 9], 1) });
      const { y } = await (await rig.open(bytes)).run({ x: floats([1, 1, 2, 2], [1, Number.NaN, 3, 4]) });
      expectEqual(Number.isNaN(y.data[0]), true);
    }
    const constants = texts.flatMap((text) =>
      [...text.matchAll(/from_bits\((\w+)u\)/g)].map(([, bits]) => Number(bits)),
    );
    const reals = new Float32Array(Uint32Array.from(constants).buffer);
    expectEqual([texts.length > 2, reals.every(Number.isFinite)], [true, true]);
  },

  async "gives an error, and not the last run's answer, if any command buffer is dropped"(rig) {
    let dropped;
    intercept(rig.device.queue, 'submit', (submit, work) => submit(work.filter((_, i) => !dropped?.includes(i))));
    const session = await rig.open(adder(), { preferredOutputLocation: { negated: 'gpu-buffer' } });
    for (const which of [[0], [1], [0, 1]]) {
      for (let i = 0; i < 3; i++) await session.run({ x: floats([1, 3], [7, 7, 7]) });
      dropped = which;
      await expectError(session.run(ADDER_FEEDS), /GPU failed/, /dropped/);
      dropped = undefined;
      await expectAdds(session);
    }
    const { negated } = await session.run(ADDER_FEEDS);
    dropped = [0];
    await expectError(negated.getData(), /dropped/);
  },

  async 'rejects a run whose results cannot be mapped, and goes on'(rig) {
    let fails = true;
    intercept(rig.device, 'createBuffer', (create, descriptor) => {
      const buffer = create(descriptor);
      intercept(buffer, 'mapAsync', (map, ...range) => (fails ? Promise.reject(new Error('no room')) : map(...range)));
      return buffer;
    });
    const session = await rig.open(adder());
    await expectError(session.run(ADDER_FEEDS), /GPU failed/, /no room/);
    fails = false;
    await expectAdds(session);
  },

  async 'rejects what a lost device leaves unanswered'(rig) {
    const [warm, cold] = [await rig.open(adder()), await rig.open(unary('Relu'))];
    await expectAdds(warm);
    for (const buffer of rig.buffers) buffer.mapAsync = never;
    rig.device.createComputePipelineAsync = never;
    const runs = [warm.run(ADDER_FEEDS), cold.run(ADDER_FEEDS)];
    let settled = 0;
    for (const run of runs) run.catch(() => settled++);
    rig.device.destroy();
    await eventually(() => expectEqual(settled, 2));
    for (const run of runs) await expectError(run, /device was lost/);
  },

  async 'gives up on a pipeline that never compiles, and tries again at the next run'(rig) {
    let hangs = true;
    intercept(rig.device, 'createComputePipelineAsync', (create, descriptor) => (hangs ? never() : create(descriptor)));
    const session = await rig.open(adder());
    const { setTimeout } = globalThis;
    globalThis.setTimeout = (action) => setTimeout(action);
    const run = session.run(ADDER_FEEDS).catch((error) => error);
    globalThis.setTimeout = setTimeout;
    let outcome;
    run.then((error) => (outcome = error));
    await eventually(() => expectEqual(/did not compile.*no answer/.test(outcome), true));
    hangs = false;
    await expectAdds(session);
  },
};
