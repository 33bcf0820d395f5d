// Files as PyTorch's exporter wrote them, by tests/exports/scripted.py.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, Tensor } from 'dunlin';

async function outputsOf(name) {
  const session = await InferenceSession.create(`tests/exports/${name}.onnx`);
  const { first, second } = await session.run({ x: new Tensor('float32', [1, -2, 3, -4, 5, -6], [2, 3]) });
  await session.release();
  return [first, second].map(({ dims, data }) => `[${dims}] ${data}`);
}

test('a scripted unbind drops its axis', async () => {
  assert.deepEqual(await outputsOf('unbind'), ['[3,2] 1,-4,-2,5,3,-6', '[3] -3,3,-3']);
});

test('a scripted where gives a vector for each axis', async () => {
  assert.deepEqual(await outputsOf('where'), ['[3] 1,3,5', '[3] 0,0,1']);
});
