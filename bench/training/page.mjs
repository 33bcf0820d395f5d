// One round of one engine: Dunlin's training step, or onnxruntime-web's forward pass. Runs in a fresh page.
import { median, repeat } from '../timing.mjs';
import { batches, TRAINING } from './task.mjs';

const WARM_UP = { runs: 2, milliseconds: 500 };
const TIMED = { runs: 4, milliseconds: 800 };

export async function measure({ engine, size, threads }) {
  const ort = await import(engine);
  ort.env.wasm.numThreads = threads;
  const model = `/.cache/workloads/unet-${size}/model.onnx`;
  const sets = batches(ort, size);
  const runner = await (ort.Trainer?.create(model, TRAINING) ?? ort.InferenceSession.create(model));
  const { logits } = await runner.run(sets[0][0]);
  const once = (n) => runner.step?.(...sets[n % sets.length]) ?? runner.run(sets[n % sets.length][0]);
  await repeat(once, WARM_UP);
  const { times, last } = await repeat(once, TIMED);
  if (last.skipped) throw new Error('the step was skipped');
  return { ms: median(times), peakBytes: last.peakBytes, logits: { data: logits.data } };
}
