// Measures a run's working memory, for the tests and the benchmarks.
import { InferenceSession, memoryUsage } from 'dunlin';

const bytesOf = (tensors) => Object.values(tensors).reduce((sum, { data }) => sum + data.byteLength, 0);

/**
 * Runs a session whose plans are made. `peak` is the most that it took on the CPU and the GPU together, less the inputs
 * and outputs. A GPU's buffers are pooled until a stage ends, so after each tile they are all still there to count.
 */
export async function measuredRun(session, feeds) {
  const before = await memoryUsage();
  const peaks = [];
  let tiles = 0;
  const onProgress = async ({ total }) => {
    tiles = total;
    const { gpuBytes } = await memoryUsage();
    peaks.push(session.handler.takePeakBytes() - before.cpuBytes + gpuBytes - before.gpuBytes);
  };
  session.handler.takePeakBytes();
  const start = performance.now();
  const outputs = await session.run(feeds, { onProgress });
  const ms = performance.now() - start;
  const peak = peaks.reduce((most, bytes) => Math.max(most, bytes)) - bytesOf(feeds) - bytesOf(outputs);
  return { outputs, ms, peak, tiles };
}

/** What the refusal of a limit of one byte says would do. */
export async function leastLimit(model, feeds, options) {
  const session = await InferenceSession.create(model, { ...options, memoryLimit: 1 });
  const refusal = await session.run(feeds).catch((error) => error.message);
  await session.release();
  return Number(/the run needs (\d+)/.exec(refusal)[1]);
}

/** The largest difference, over the largest magnitude if that is above 1. Infinite if the shapes differ. */
export function difference(actual, expected) {
  if (String(actual.dims) !== String(expected.dims)) return Infinity;
  let [largest, scale] = [0, 1];
  expected.data.forEach((value, i) => {
    if (!Object.is(value, actual.data[i])) largest = Math.max(largest, Math.abs(value - actual.data[i]));
    if (Number.isFinite(value)) scale = Math.max(scale, Math.abs(value));
  });
  return largest / scale;
}
