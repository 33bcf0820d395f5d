// What the pages share.
import { median, repeat } from '../../timing.mjs';

/** Engines start in the browser's baseline compiler, and need a moment to leave it. */
export const WARM_UP = { runs: 2, milliseconds: 1000 };
/** A GPU slows its clock while it is idle. */
const WAKE_UP = { runs: 1, milliseconds: 60 };
const TIMED = { runs: 3, milliseconds: 300 };

/** The median time of `run`, and what `repeat` gives. */
export async function timeRuns(run) {
  await repeat(run, WAKE_UP);
  const timed = await repeat(run, TIMED);
  return { ...timed, ms: median(timed.times) };
}

export async function loadEngine({ script }) {
  const ort = await import(script);
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = 1;
  return ort;
}

export async function createSession(ort, files, options) {
  const weights = files['model.onnx.data'];
  return ort.InferenceSession.create(await files['model.onnx'].bytes(), {
    executionProviders: ['webgpu'],
    logSeverityLevel: 3,
    externalData: weights ? [{ path: weights.name, data: await weights.bytes() }] : [],
    ...options,
  });
}

export const keptOnGpu = (names) => ({
  preferredOutputLocation: Object.fromEntries(names.map((name) => [name, 'gpu-buffer'])),
});

/** Undefined for an engine that does not say. */
export const countCpuKernels = (session) => session.placement?.().filter(({ device }) => device === 'cpu').length;
