// Training runs that follow PyTorch's, and exports that onnxruntime reads.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as dunlin from 'dunlin';
import * as ort from 'onnxruntime-web';
import { expectClose } from '../support/expect.mjs';
import { batchOf } from './samples.mjs';

ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'error';

export const CURVES = JSON.parse(readFileSync('tests/training/curves.json', 'utf8'));

export async function openTrainer(t, model, options) {
  const trainer = await dunlin.Trainer.create(
    typeof model === 'string' ? `tests/training/${model}.onnx` : model,
    options,
  );
  t.after(() => trainer.release());
  return trainer;
}

export async function checkExport(trainer, feeds) {
  const session = await ort.InferenceSession.create(await trainer.export());
  const [actual, expected] = [await trainer.run(feeds), await session.run(feeds)];
  await session.release();
  for (const name of trainer.outputNames) expectClose(actual[name].data, expected[name].data);
}

export async function followCurve(t, curve, provider) {
  const trainer = await openTrainer(t, curve.model, {
    ...curve.options,
    logSeverityLevel: 3,
    executionProviders: [provider],
  });
  let largest = 0;
  for (const [step, expected] of curve.losses.entries()) {
    const { loss } = await trainer.step(...batchOf(dunlin, curve, step));
    largest = Math.max(largest, Math.abs(loss - expected));
    assert.ok(largest < 1e-4, `step ${step}: the loss is ${loss}, and PyTorch's is ${expected}`);
    trainer.learningRate *= curve.decay ?? 1;
  }
  t.diagnostic(`within ${largest.toExponential(1)} of PyTorch`);
  await checkExport(trainer, batchOf(dunlin, curve, 0)[0]);
}
