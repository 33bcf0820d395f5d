// What the pages share.
import { remember } from '../../../tests/support/tuning.mjs';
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

/** Dunlin is timed as at a visitor's second visit, with the `tuning` that the first one measured. */
export async function loadEngine({ script, role, tuning }) {
  const ort = await import(script);
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = 1;
  if (role !== 'peer') await remember(ort, tuning);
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

/** With `--profile`, Dunlin's slowest kernels during an action, summed by kind, shape and operators. */
export async function profileOf({ profiles }, session, action) {
  if (!profiles || !session.placement) return undefined;
  session.startProfiling();
  await action();
  const totals = new Map();
  for (const { kind, shape, nodes, calls, milliseconds } of session.endProfiling().kernels) {
    // A decoder's keys grow at each step, so their count is cut to one digit.
    const sizes = kind === 'attention' ? shape.replace(/(?<=,\d)\d*(?=])/, (rest) => '0'.repeat(rest.length)) : shape;
    const name = `${kind} ${sizes} ${[...new Set(nodes.map(({ operator }) => operator))].join('+')}`;
    const total = totals.get(name) ?? { name, calls: 0, ms: 0 };
    totals.set(name, { name, calls: total.calls + calls, ms: total.ms + milliseconds });
  }
  return [...totals.values()].sort((a, b) => b.ms - a.ms);
}
