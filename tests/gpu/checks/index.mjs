// Checks of the API on WebGPU. They run in Node and in Chromium.
import { errorChecks } from '../../api/errors.mjs';
import { operatorChecks } from '../../api/operators.mjs';
import { runningChecks } from '../../api/running.mjs';
import { suppliedChecks, valueChecks } from '../../api/values.mjs';
import { driverChecks } from './drivers.mjs';
import { failureChecks } from './failures.mjs';
import { feedChecks } from './feeds.mjs';
import { longRunChecks } from './long-runs.mjs';
import { profilingChecks } from './profiling.mjs';
import { expectQuotients } from './quotients.mjs';
import { replayChecks } from './replay.mjs';
import { openRig } from './rig.mjs';
import { tensorChecks } from './tensors.mjs';

/** The checks that hold on wasm, given a package whose sessions are the rig's. */
const commonChecks = Object.entries({
  ...runningChecks,
  ...errorChecks,
  ...operatorChecks,
  ...valueChecks,
  ...suppliedChecks,
}).map(([name, check]) => {
  const withRig = (rig, ort) => {
    const create = (...given) =>
      typeof (given[1] ?? {}) === 'object' ? rig.open(...given) : ort.InferenceSession.create(...given);
    return check({ ...ort, InferenceSession: { create } });
  };
  return [name, withRig];
});

export const checks = {
  ...Object.fromEntries(commonChecks),
  ...tensorChecks,
  ...feedChecks,
  ...replayChecks,
  ...longRunChecks,
  ...failureChecks,
  ...driverChecks,
  ...profilingChecks,
  'divides extreme and negative numbers': (rig) => expectQuotients(rig.open),
};

/** Runs one in a browser. It is for a page's `evaluate`, and so refers to nothing here. */
export async function runInPage(name) {
  const [ort, { runCheck }] = await Promise.all([import('/dist/dunlin.mjs'), import('/tests/gpu/checks/index.mjs')]);
  await runCheck(name, ort, navigator.gpu);
}

/** `entryPoint` is `navigator.gpu`, or Node's stand-in for it. */
export async function runCheck(name, ort, entryPoint) {
  const rig = await openRig(ort, entryPoint);
  try {
    await checks[name](rig, ort, entryPoint);
  } finally {
    await rig.close();
  }
}
