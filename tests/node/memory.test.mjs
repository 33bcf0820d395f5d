// The tests share one memory, and need it new: keep their order.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession } from 'dunlin';
import { adder, expectAdds, floats, noise, product } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';

env.wasm.numThreads = 2;

test('never holds a file beside its weights', async () => {
  const layers = Array.from({ length: 48 }, (_, index) => index);
  const bytes = model({
    inputs: { x0: ['float32', [1, 512]] },
    outputs: { x48: ['float32', [1, 512]] },
    weights: Object.fromEntries(layers.map((i) => [`w${i}`, noise([512, 512], i)])),
    nodes: layers.map((i) => node('MatMul', [`x${i}`, `w${i}`], [`x${i + 1}`])),
  });
  const session = await InferenceSession.create(bytes);
  await session.run({ x0: noise([1, 512], 0) });
  const { memoryBytes } = session.handler.inspect();
  assert.ok(memoryBytes < 1.25 * bytes.length, `${memoryBytes} bytes of memory for a file of ${bytes.length}`);
});

test('reports a result too large for memory, and goes on', async () => {
  const session = await InferenceSession.create(
    model({
      inputs: { x: ['float32', [1]], shape: ['int64', [2]] },
      outputs: { y: ['float32'] },
      nodes: [node('Expand', ['x', 'shape'], ['y'])],
    }),
  );
  const expand = (...dims) =>
    session.run({ x: floats([1], [7]), shape: { type: 'int64', dims: [2], data: BigInt64Array.from(dims, BigInt) } });
  await assert.rejects(expand(32768, 32767), /memory|large/);
  assert.deepEqual((await expand(1, 2)).y.data, Float32Array.of(7, 7));
});

test('works at addresses above 2 GiB', async () => {
  // Takes every free byte below that line. Pages that are never written cost nothing.
  const { runtime } = (await InferenceSession.create(adder())).handler;
  for (const size of [2 ** 26, 2 ** 16, 2 ** 8, 1]) {
    let address = 0;
    while (address < 2 ** 31) address = runtime.allocate(size);
  }
  const { bytes, expectRight } = product();
  const session = await InferenceSession.create(bytes);
  assert.deepEqual(session.inputMetadata[0].shape, ['rows', 515]);
  await expectRight(session);
  await expectAdds(await InferenceSession.create(adder()));
});
