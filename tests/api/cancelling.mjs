import { expectEqual, expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { adder, expectAdds, floats } from './models.mjs';

/** Adds 1 to x, `steps` times. */
export const COUNTER = model({
  inputs: { steps: ['int64', []], x: ['float32', [1]] },
  outputs: { y: ['float32'] },
  weights: { one: floats([1], [1]) },
  nodes: [
    node('Loop', ['steps', '', 'x'], ['y'], {
      body: {
        inputs: { step: ['int64', []], go: ['bool', []], before: ['float32'] },
        outputs: { goOn: ['bool', []], after: ['float32'] },
        nodes: [node('Identity', ['go'], ['goOn']), node('Add', ['before', 'one'], ['after'])],
      },
    }),
  ],
});

export const countTo = (steps) => ({
  steps: { type: 'int64', dims: [], data: BigInt64Array.of(BigInt(steps)) },
  x: floats([1], [0]),
});
export const ENDLESS = countTo(2n ** 62n);

export const cancellingChecks = {
  async 'cancels an endless Loop, and the session goes on'({ InferenceSession }, options) {
    const session = await InferenceSession.create(COUNTER, options);
    const [first, second] = [AbortSignal.timeout(60), AbortSignal.timeout(20)];
    const endless = expectError(session.run(ENDLESS, { signal: first }), /the run was cancelled/);
    const queued = session.run(ENDLESS, ['y'], { signal: second }).catch(({ name }) => name);
    const last = session.run(countTo(7));
    expectEqual(await queued, 'AbortError');
    await endless;
    expectEqual((await last).y.data, [7]);
    await expectError(session.run(ENDLESS, { signal: first }), /cancelled/);
    await expectError(session.run(ENDLESS, { terminate: true }), /cancelled/);
    await session.release();
  },

  async 'lets others run beside an endless Loop, which a release ends'({ InferenceSession }, options) {
    const [session, twin] = await Promise.all([1, 2].map(() => InferenceSession.create(COUNTER, options)));
    const runs = [1, 2].map(() => expectError(session.run(ENDLESS), /released during the run/));
    await expectAdds(await InferenceSession.create(adder(), options));
    expectEqual((await twin.run(countTo(300))).y.data, [300]);
    await Promise.all([session.release(), ...runs]);
    expectEqual((await twin.run(countTo(3))).y.data, [3]);
    await twin.release();
  },
};
