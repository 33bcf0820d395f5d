import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { checks } from '../api/index.mjs';
import { expectClose } from '../support/expect.mjs';

dunlin.env.wasm.numThreads = 2;

for (const [name, check] of Object.entries(checks)) test(name, () => check(dunlin));

test("the demo's network gives PyTorch's answers", async () => {
  const samples = JSON.parse(readFileSync('examples/demo/digits.json', 'utf8'));
  const pixels = samples.flatMap((sample) => [...Buffer.from(sample.pixels, 'base64')].map((value) => value / 255));
  const session = await dunlin.InferenceSession.create('examples/demo/mnist.onnx');
  const { logits } = await session.run({ image: new dunlin.Tensor('float32', pixels, [10, 1, 28, 28]) });
  assert.deepEqual(logits.dims, [10, 10]);
  const expected = samples.flatMap((sample) => sample.logits);
  expectClose(logits.data, expected);
});
