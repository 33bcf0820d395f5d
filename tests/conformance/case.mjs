// Runs one case through the public package. Runs in browsers and in Node, on any execution provider.
import { calibrate } from '../support/tuning.mjs';
import { parseSample, partsOf, shapeMismatch, toValue, valueMismatch } from './sample.mjs';

export async function fetchBytes(path) {
  const response = await fetch(`/${path}`);
  if (!response.ok) throw new Error(`${path}: HTTP ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

/** Makes sessions use a device with WebGPU's default limits and no optional feature. */
export async function useLeastDevice(ort, gpu) {
  ort.env.webgpu.device ??= await (await gpu.requestAdapter()).requestDevice();
}

let calibrated;

/** Makes them use every variant that the device has the features for, and passes the check of. */
export function useBestDevice(ort) {
  calibrated ??= calibrate(ort);
  return calibrated;
}

/** Tensors by name. */
export async function readTensors(ort, paths, read) {
  const samples = (await Promise.all(paths.map((path) => read(path)))).map(parseSample);
  return Object.fromEntries(samples.map((s) => [s.name, toValue(ort, s)]));
}

function firstMismatch(outputs, expected, tolerance) {
  const [got, wanted] = [outputs, expected].map((tensors) => Object.keys(tensors).sort().join());
  if (got !== wanted) return { kind: 'broken', message: `the outputs are ${got}, expected ${wanted}` };
  for (const [kind, mismatch] of [
    ['broken', shapeMismatch],
    ['values differ', valueMismatch],
  ]) {
    for (const name of Object.keys(expected)) {
      const parts = partsOf(outputs[name]);
      const why = partsOf(expected[name]).reduce(
        (found, part, i) => found ?? mismatch(parts[i], part, tolerance),
        undefined,
      );
      if (why) return { kind, message: `output "${name}" ${why}` };
    }
  }
}

/**
 * One session runs the data sets in order and then the first again, which replays a cached plan.
 *
 * `testCase` comes from `findCases`, and `read` gives the bytes at one of its paths. `feedback` maps outputs
 * to the inputs that they replace in the next data set. `keep` names an output whose values, from
 * each data set, a matching result returns as `kept`.
 * The result's `kind` is "matched", "threw", "values differ" (types and shapes are right) or "broken". On
 * a GPU a match has `onCpu`, the reasons for which kernels ran on the CPU. A host step is no such kernel.
 */
export async function runCase(ort, testCase, { provider, read = fetchBytes, feedback = {}, keep }) {
  let stage = 'loading';
  let session;
  try {
    const externalData = await Promise.all(
      testCase.externalData.map(async (path) => ({ path, data: await read(`${testCase.folder}/${path}`) })),
    );
    const model = await read(`${testCase.folder}/model.onnx`);
    session = await ort.InferenceSession.create(model, { executionProviders: [provider], externalData });

    const kept = [];
    let outputs;
    for (const [step, dataSet] of [...testCase.dataSets, testCase.dataSets[0]].entries()) {
      const again = step === testCase.dataSets.length;
      stage = again ? 'data set 0, run again' : `data set ${step}`;
      const feeds = await readTensors(ort, dataSet.inputs, read);
      if (outputs && !again) for (const [from, to] of Object.entries(feedback)) feeds[to] = outputs[from];
      outputs = await session.run(feeds);
      const found = firstMismatch(outputs, await readTensors(ort, dataSet.outputs, read), testCase.tolerance);
      if (found) return { kind: found.kind, message: `${stage}: ${found.message}` };
      if (keep && !again) kept.push(Array.from(outputs[keep].data));
    }
    const onCpu = session
      .placement()
      .filter(({ kind }) => kind !== 'host')
      .flatMap(({ device, reason }) => (provider.startsWith('web') && device === 'cpu' ? [reason] : []));
    return { kind: 'matched', kept, onCpu: [...new Set(onCpu)] };
  } catch (error) {
    return { kind: 'threw', message: `${stage}: ${error.message}` };
  } finally {
    await session?.release();
  }
}
