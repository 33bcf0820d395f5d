// LoRA on each way of storing weights. The yardstick is the float model that each was made from.
import assert from 'node:assert/strict';
import * as dunlin from 'dunlin';
import * as ort from 'onnxruntime-web';
import { expectClose } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { sample } from '../training/samples.mjs';
import { open } from './peft.mjs';

export const TRANSFORMER = {
  original: 'tests/training/transformer.onnx',
  options: { loss: 'cross-entropy', classAxis: -1 },
  first: 'layers.0.mix',
  batch: () => [{ input: sample(dunlin, 'token', [4, 6], 1) }, { target: sample(dunlin, 'token', [4, 6], 2) }],
};

export const RESIDUAL = {
  original: 'tests/training/residual.onnx',
  options: { loss: 'mse' },
  first: 'down.1.body.0',
  batch: () => [
    { input: sample(dunlin, 'real', [2, 1, 16, 16], 1) },
    { target: sample(dunlin, 'flag', [2, 2, 16, 16], 2) },
  ],
};

function weightsOf(dims, seed) {
  const { data } = sample(dunlin, 'real', dims, seed);
  return { type: 'float32', dims, data: data.map((value) => value / 6) };
}

/** Its layers are large enough for `dunlin compile` to shrink. */
export const WIDE = {
  original: model({
    inputs: { input: ['float32', [2, 8, 5, 5]] },
    outputs: { y: ['float32', [2, 16]] },
    weights: {
      'conv.weight': weightsOf([16, 8, 3, 3], 1),
      'mix.weight': weightsOf([64, 64], 2),
      'head.weight': weightsOf([16, 64], 3),
    },
    nodes: [
      node('Conv', ['input', 'conv.weight'], ['features'], { strides: [2, 2] }),
      node('Flatten', ['features'], ['flat']),
      node('MatMul', ['flat', 'mix.weight'], ['mixed']),
      node('Tanh', ['mixed'], ['bent']),
      node('Transpose', ['bent'], ['columns']),
      node('Gemm', ['columns', 'head.weight'], ['y'], { transA: 1, transB: 1, alpha: { float: 0.5 } }),
    ],
  }),
  options: { loss: 'mse' },
  first: 'conv',
  batch: () => [{ input: sample(dunlin, 'real', [2, 8, 5, 5], 4) }, { target: sample(dunlin, 'real', [2, 16], 5) }],
};

/** Those of quantise.py. `noise` bounds the relative change that quantising makes to a gradient. */
export const FORMATS = {
  dynamic: { ...TRANSFORMER, noise: 0.05 },
  'dynamic-fused': { ...TRANSFORMER, noise: 0.05 },
  'dynamic-convolutions': { ...RESIDUAL, noise: 0.15 },
  bnb4: { ...TRANSFORMER, noise: 0.3 },
};

export const fileOf = (format) => `.cache/adapters/quantised/${format}.onnx`;

/** The first layer's gradient has come back through all the others. */
async function checkGradient(t, file, { original, options, first, batch, noise }, executionProviders) {
  const gradientIn = async (source) => {
    const lora = { rank: 4, targets: [first] };
    const trainer = await open(t, dunlin.Trainer, source, { ...options, lora, executionProviders });
    return Object.values(await trainer.gradients(...batch())).at(-1).data;
  };
  expectClose(await gradientIn(file), await gradientIn(original), noise);
}

const firstOutput = async (runner, feeds) => Object.values(await runner.run(feeds))[0].data;

export async function checkFormat(t, file, format, provider) {
  const executionProviders = [provider];
  await checkGradient(t, file, format, executionProviders);
  const optimizer = { name: 'adam', learningRate: 0.01 };
  const options = { ...format.options, lora: { rank: 4 }, optimizer, executionProviders };
  const [trainer, [feeds, labels], losses] = [await open(t, dunlin.Trainer, file, options), format.batch(), []];
  while (losses.length < 10) losses.push((await trainer.step(feeds, labels)).loss);
  assert.ok(losses.at(-1) < 0.9 * losses[0], String(losses));

  // An activation that lies between two quants may go either way.
  const [expected, tolerance] = [await firstOutput(trainer, feeds), format.noise / 10];
  const session = await open(t, dunlin.InferenceSession, file, { executionProviders });
  await session.setAdapter((await trainer.saveAdapter()).weights);
  expectClose(await firstOutput(session, feeds), expected, tolerance);
  expectClose(
    await firstOutput(await open(t, ort.InferenceSession, await trainer.export()), feeds),
    expected,
    tolerance,
  );
}
