// A failure rejects its own call, and harms nothing else.
import { ADDER_FEEDS, adder, expectAdds, floats, product } from '../../api/models.mjs';
import { expectEqual, expectError } from '../../support/expect.mjs';
import { model, node } from '../../support/onnx.mjs';
import { intercept, openRig } from './rig.mjs';

const LOOKUP = model({
  inputs: { ids: ['int64', ['count']] },
  outputs: { y: ['float32'] },
  weights: { table: floats([3], [10, 20, 30]) },
  nodes: [node('Gather', ['table', 'ids'], ['y'])],
});
const ids = (...list) => ({ ids: { type: 'int64', dims: [list.length], data: BigInt64Array.from(list, BigInt) } });

/** The ways in which a device refuses a buffer: by giving an invalid one, or by throwing. */
const REFUSALS = {
  invalid: (create, descriptor) => create({ ...descriptor, size: 2 ** 40 }),
  thrown() {
    throw new RangeError('allocation failed');
  },
};

export const failureChecks = {
  async 'rejects only the run that has an invalid buffer'(rig, ort, entryPoint) {
    const other = await openRig(ort, entryPoint);
    const [destroyed, foreign] = [rig.upload(ADDER_FEEDS.x), other.upload(ADDER_FEEDS.x)];
    const [session, neighbour] = [await rig.open(adder()), await rig.open(adder())];
    for (let i = 0; i < 3; i++) await session.run({ x: destroyed });
    destroyed.gpuBuffer.destroy();
    for (const [x, cause] of [
      [destroyed, /destroyed/],
      [foreign, /device|invalid/i],
    ]) {
      const refused = () => expectError(session.run({ x }), /GPU failed/, cause);
      await Promise.all([refused(), refused(), refused(), expectAdds(session), expectAdds(neighbour)]);
    }
    await other.close();
  },

  async 'recovers from the refusal of any one buffer'(rig) {
    const { bytes, expectRight } = product(9, 6);
    let [left, refuse] = [-1];
    intercept(rig.device, 'createBuffer', (create, descriptor) =>
      (left-- ? create : refuse.bind(null, create))(descriptor),
    );
    for (refuse of Object.values(REFUSALS)) {
      let refusals = 0;
      for (; ; refusals++) {
        const session = await rig.open(bytes);
        left = refusals;
        const outcome = await expectRight(session, 5).catch((error) => error);
        const wasRefused = left < 0;
        left = -1;
        if (wasRefused) await expectError(Promise.reject(outcome), /GPU failed/);
        else if (outcome) throw outcome;
        await expectRight(session, 5);
        await session.release();
        if (!wasRefused) break;
      }
      expectEqual(refusals >= 4, true); // the input, the weight, the output and its way back
    }
  },

  async 'recovers from a pipeline that fails'(rig) {
    let fails = true;
    intercept(rig.device, 'createComputePipelineAsync', (create, descriptor) =>
      fails ? Promise.reject(new Error('the driver gave up')) : create(descriptor),
    );
    const session = await rig.open(adder());
    await expectError(session.run(ADDER_FEEDS), /did not compile/, /gave up/);
    fails = false;
    await expectAdds(await rig.open(adder()));
    await expectAdds(session);
  },

  async 'names the node that met a bad index'(rig) {
    const session = await rig.open(LOOKUP);
    await expectError(session.run(ids(0, 3)), /Gather/, /3/);
    await expectError(session.run(ids(2 ** 32, 1)), /Gather/, /4294967296/);
    expectEqual((await session.run(ids(-1, 0))).y.data, [30, 10]);
  },

  async 'finishes overlapping runs, each with its own feeds, and then releases'(rig) {
    const sessions = [await rig.open(adder()), await rig.open(adder())];
    const rows = (i) => 1 + (i % 3);
    const runs = Array.from({ length: 24 }, (_, i) =>
      sessions[i % 2].run({ x: floats([rows(i), 3], Array(3 * rows(i)).fill(i + 1)) }),
    );
    await sessions[0].release();
    for (const [i, run] of runs.entries()) expectEqual((await run).negated.data, Array(3 * rows(i)).fill(-i - 1));
  },

  async 'destroys its buffers on release, and the rest on dispose'(rig) {
    const session = await rig.open(adder(), { preferredOutputLocation: { sum: 'gpu-buffer' } });
    const { sum } = await session.run(ADDER_FEEDS);
    await session.release();
    expectEqual([rig.buffers.size, rig.buffers.has(sum.gpuBuffer)], [1, true]);
    expectEqual(await sum.getData(true), [11, 22, 33]);
    expectEqual(rig.buffers.size, 0);
  },

  async 'rejects what is pending when the device is lost, and gives a new session a new one'(
    _,
    { InferenceSession, env },
  ) {
    const options = { executionProviders: ['webgpu'], preferredOutputLocation: { negated: 'gpu-buffer' } };
    const session = await InferenceSession.create(adder(), options);
    const { negated } = await session.run(ADDER_FEEDS);
    const device = await env.webgpu.device;
    const pending = [session.run(ADDER_FEEDS), session.run(ADDER_FEEDS), negated.getData()];
    device.destroy();
    await Promise.all(pending.map((call) => expectError(call, /device was lost/)));
    await expectError(session.run(ADDER_FEEDS), /device was lost/);
    await expectError(InferenceSession.create(adder(), { executionProviders: [{ name: 'webgpu', device }] }), /lost/);

    const next = await InferenceSession.create(adder(), options);
    await expectAdds(next);
    expectEqual((await env.webgpu.device) === device, false);
    await Promise.all([session.release(), next.release()]);
  },
};
