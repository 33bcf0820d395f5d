import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { checkUnfetchedKernels } from '../api/fetching.mjs';
import { backendChecks, checks, withDefault } from '../api/index.mjs';
import { expectClose, expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';

dunlin.env.wasm.numThreads = 2;

for (const [name, check] of Object.entries(checks)) test(name, () => check(dunlin));

for (const [name, check] of Object.entries(backendChecks)) test(`js ${name}`, () => check(withDefault(dunlin, 'js')));

test('js goes on after the browser has refused it memory', async (t) => {
  const bytes = model({
    inputs: { size: ['int64', [1]] },
    outputs: { y: ['float32'] },
    nodes: [node('ConstantOfShape', ['size'], ['y'])],
  });
  const session = await dunlin.InferenceSession.create(bytes, { executionProviders: ['js'] });
  const run = (size) => session.run({ size: new dunlin.Tensor('int64', [size]) });
  const refusal = t.mock.method(globalThis, 'ArrayBuffer', function refuse() {
    throw new RangeError('Array buffer allocation failed');
  });
  const refused = run(100_000_000);
  await refused.catch(() => {});
  refusal.mock.restore();
  await expectError(refused, /out of memory/);
  assert.deepEqual((await run(5)).y.dims, [5]);
});

test("the demo's network gives PyTorch's answers", async () => {
  const samples = JSON.parse(readFileSync('examples/demo/digits.json', 'utf8'));
  const pixels = samples.flatMap((sample) => [...Buffer.from(sample.pixels, 'base64')].map((value) => value / 255));
  const session = await dunlin.InferenceSession.create('examples/demo/mnist.onnx');
  const { logits } = await session.run({ image: new dunlin.Tensor('float32', pixels, [10, 1, 28, 28]) });
  assert.deepEqual(logits.dims, [10, 10]);
  const expected = samples.flatMap((sample) => sample.logits);
  expectClose(logits.data, expected);
});

test('an output that is not fetched has no kernels', () => checkUnfetchedKernels(dunlin));
