// Every network of tests/training/exports.py, from both of PyTorch's exporters, and a published export.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openTrainer } from '../training/curves.mjs';
import { countIn, exportsIn, followExport } from '../training/exports.mjs';

const FOLDER = '.cache/training-exports';

for (const name of exportsIn(FOLDER)) test(`${name} follows PyTorch`, (t) => followExport(t, FOLDER, name));

test("patterns find MiniLM's matrices by their module paths", async (t) => {
  const open = (options) =>
    openTrainer(t, new URL('../../.cache/cases/trained/minilm/model.onnx', import.meta.url), {
      loss: 'mse',
      ...options,
    });
  const width = 384;
  // Four matrices of attention and two of the perceptron, their biases, and two norms.
  assert.equal(countIn(await open({ trainable: ['*encoder.layer.5*'] })), 12 * width * width + 9 * width + 4 * width);
  assert.equal(countIn(await open({ lora: { rank: 8, targets: ['*.attention.*'] } })), 6 * 4 * 2 * 8 * width);
});
