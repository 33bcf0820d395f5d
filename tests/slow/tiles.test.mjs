// With no limit given, a run that one block of WebAssembly's memory cannot hold goes in tiles.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession, memoryUsage } from 'dunlin';
import { noise } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';
import { difference } from '../tiling/measure.mjs';

env.wasm.numThreads = 1;

test('a value of 2.3 GB is never held', async () => {
  const session = await InferenceSession.create(
    model({
      inputs: { x: ['float32'] },
      outputs: { y: ['float32'] },
      weights: { widen: noise([256, 1, 1], 1), narrow: noise([1, 256, 1], 2) },
      nodes: [node('Conv', ['x', 'widen'], ['a']), node('Relu', ['a'], ['b']), node('Conv', ['b', 'narrow'], ['y'])],
    }),
  );
  const x = noise([1, 1, 2_250_000], 3);
  const { y } = await session.run({ x });
  const end = ({ data }) => ({ type: 'float32', dims: [1, 1, 1000], data: data.slice(-1000) });
  assert.ok(difference(end(y), (await session.run({ x: end(x) })).y) <= 1e-5);
  assert.ok((await memoryUsage()).reservedBytes < 700e6);
  await session.release();
});
