// What the stored files are made from.
import * as dunlin from 'dunlin';
import { sample } from '../training/samples.mjs';

/** It has running statistics, and its third step leaves a gradient half accumulated. */
export const TRAINED = {
  model: 'tests/training/exported/training_mode-script.onnx',
  options: { loss: 'mse', accumulation: 2, optimizer: { name: 'adam', learningRate: 0.02 } },
};

/** Three steps' losses, and then that of an evaluation, which takes the running statistics. */
export async function lossesOf(trainer) {
  const batch = (seed) => [
    { input: sample(dunlin, 'real', [3, 2, 8, 8], seed) },
    { target: sample(dunlin, 'real', [3, 3], seed + 100) },
  ];
  const losses = [];
  for (const seed of [1, 2, 3]) losses.push((await trainer.step(...batch(seed))).loss);
  return [...losses, (await trainer.evaluate(...batch(4))).loss];
}

export const SEGMENTATION = {
  channels: [0],
  window: [200, 3001],
  maxValue: 65535,
  multiple: 2,
  threshold: 0,
  classes: ['background', 'cell'],
};
