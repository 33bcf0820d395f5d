// A run computes only the outputs that were fetched.
import { expectEqual, expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { floats } from './models.mjs';

const FLOAT = ['float32'];
const feedsAt = (index) => ({
  x: floats([2, 2], [1, 2, 3, 4]),
  index: { type: 'int64', dims: [1], data: BigInt64Array.of(BigInt(index)) },
});

const open = (ort, ...nodes) =>
  ort.InferenceSession.create(
    model({
      inputs: { x: ['float32', [2, 2]], index: ['int64', [1]] },
      outputs: { negated: FLOAT, picked: FLOAT },
      nodes: [node('Neg', ['x'], ['negated']), ...nodes],
    }),
  );

/** Apart from the rest, since the proxy has no placement(). */
export async function checkUnfetchedKernels(ort) {
  const session = await open(ort, node('MatMul', ['negated', 'x'], ['picked']));
  const multiplies = () => session.placement().some(({ kind }) => kind === 'matmul');
  expectEqual((await session.run(feedsAt(0), ['negated'])).negated.data, [-1, -2, -3, -4]);
  expectEqual(multiplies(), false);
  expectEqual((await session.run(feedsAt(0), ['picked'])).picked.data, [-7, -10, -15, -22]);
  expectEqual(multiplies(), true);
  await session.release();
}

export const fetchingChecks = {
  async 'a bad index fails only the runs that fetch its output'(ort) {
    const session = await open(ort, node('Gather', ['negated', 'index'], ['picked']));
    for (let round = 0; round < 2; round++) {
      expectEqual((await session.run(feedsAt(7), ['negated'])).negated.data, [-1, -2, -3, -4]);
      await expectError(session.run(feedsAt(7)), /Gather/, /index/);
      expectEqual((await session.run(feedsAt(1), { picked: null })).picked.data, [-3, -4]);
    }
    await session.release();
  },

  async 'an output may be left out whose size depends on the data'(ort) {
    const nodes = [node('Reshape', ['negated', 'index'], ['flat']), node('Abs', ['flat'], ['picked'])];
    const session = await open(ort, ...nodes);
    expectEqual((await session.run(feedsAt(7), ['negated'])).negated.data, [-1, -2, -3, -4]);
    const { negated, picked } = await session.run(feedsAt(4));
    expectEqual([negated.dims, picked.dims, picked.data], [[2, 2], [4], [1, 2, 3, 4]]);
    await session.release();
  },
};
