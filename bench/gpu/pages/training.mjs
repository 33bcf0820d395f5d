// A training step of the U-Net, with the upload of the batch and the reading of the loss.
import { repeat } from '../../timing.mjs';
import { batches, TRAINING } from '../../training/task.mjs';
import { loadEngine, timeRuns, WARM_UP } from './common.mjs';
import { countDispatches, watchBuffers } from './meters.mjs';

const CHECKED_STEPS = 3;

export async function open({ engine, workload }, files) {
  const peakDuring = watchBuffers();
  const library = await loadEngine(engine);
  const model = await files['model.onnx'].bytes();
  const trainer = await library.Trainer.create(model, { ...TRAINING, executionProviders: ['webgpu'] });
  const sets = batches(library, workload.size);
  const step = (count) => trainer.step(...sets[count % sets.length]);
  const start = performance.now();
  const losses = [(await step(0)).loss];
  const firstMs = performance.now() - start;
  while (losses.length < CHECKED_STEPS) losses.push((await step(losses.length)).loss);
  const peakBytes = await peakDuring(() => step(1));
  await repeat(step, { ...WARM_UP, runs: 0 });
  async function time() {
    const { ms, last } = await timeRuns(step);
    if (last.skipped) throw new Error('the step was skipped');
    return { ms: { step: ms } };
  }
  return { time, losses, firstMs, peakBytes, dispatches: await countDispatches(() => step(0)) };
}
