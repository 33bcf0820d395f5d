// The task of the training benchmarks: the U-Net, with masked binary cross-entropy and Adam on all its weights.
import { sample } from '../../tests/training/samples.mjs';

export const TRAINING = { loss: 'bce-with-logits', optimizer: { name: 'adam', learningRate: 1e-4 } };

/** Two sets of a step's arguments, to take in turn. */
export function batches(engine, size) {
  const side = size - 88;
  return [0, 1000].map((seed) => [
    { raw: sample(engine, 'real', [1, 1, 1, size, size], seed) },
    {
      target: sample(engine, 'flag', [1, 3, 1, side, side], seed + 100),
      mask: sample(engine, 'flag', [1, 1, 1, side, side], seed + 200),
    },
  ]);
}

/** Throws unless both engines have trained alike. */
export function checkLosses(losses, expected) {
  if (losses.every((loss, step) => Math.abs(loss - expected[step]) < 1e-4)) return;
  throw new Error(`the losses differ: ${losses} and ${expected}`);
}

/** Throws unless it is under 1e-4. */
export function largestDifference({ data }, expected) {
  const largest = expected.data.reduce((most, value, i) => Math.max(most, Math.abs(data[i] - value)), 0);
  if (largest < 1e-4) return largest;
  throw new Error(`the forward pass differs from onnxruntime-web's by ${largest}`);
}
