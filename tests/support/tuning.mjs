// Reaches the tuning of the device that sessions use. Runs in browsers and in Node.
import { model, node } from './onnx.mjs';

const MODEL = model({ inputs: { x: ['float32'] }, outputs: { y: ['float32'] }, nodes: [node('Relu', ['x'], ['y'])] });

/** Resolves to what `use` gives for the device's tuner, which a build from before tuning lacks. */
export async function withTuner(dunlin, use, provider = 'webgpu') {
  const session = await dunlin.InferenceSession.create(MODEL, { executionProviders: [provider] });
  try {
    return await use(session.handler.tuner);
  } finally {
    await session.release();
  }
}

/** Measures the device now, even a software one. Resolves to `[options, busyThreads]`. */
export const calibrate = (dunlin, provider) => withTuner(dunlin, (tuner) => tuner.calibrate(), provider);

/** As if an earlier visit had measured it. */
export const remember = (dunlin, known) => withTuner(dunlin, (tuner) => tuner && Object.assign(tuner, { known }));
