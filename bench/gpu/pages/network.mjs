// A network on an engine with onnxruntime-web's API. A run includes the upload of the inputs and the reading of the
// outputs. A step of a decoder keeps its caches on the GPU.
import { fetchBytes, readTensors } from '../../../tests/conformance/case.mjs';
import { relativeL2 } from '../../../tests/conformance/sample.mjs';
import { check, DECODED_TOKENS, decode, median, repeat } from '../../timing.mjs';
import { countCpuKernels, createSession, keptOnGpu, loadEngine, profileOf, timeRuns, WARM_UP } from './common.mjs';
import { countDispatches } from './meters.mjs';

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

function toGpu(ort, device, { type, dims, data }) {
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size: 16 * Math.ceil(data.byteLength / 16), usage });
  device.queue.writeBuffer(buffer, 0, data);
  return ort.Tensor.fromGpuBuffer(buffer, { dataType: type, dims });
}

/** Each of these gives a session, and a `run` from tensors on the CPU to tensors there. */
async function openPlain(ort, files, caches) {
  const session = await createSession(ort, files, keptOnGpu(caches));
  async function run(feeds) {
    const outputs = await session.run(feeds);
    for (const name of caches) await outputs[name].getData(true);
    return outputs;
  }
  return { session, run };
}

/** The peer's graph capture wants fixed sizes, the same input buffers at each run, and outputs that stay on the GPU. */
async function openCaptured(ort, files, example) {
  const probe = await createSession(ort, files, { executionProviders: ['wasm'], graphOptimizationLevel: 'disabled' });
  const sizes = probe.inputMetadata.flatMap(({ name, shape }) => shape.map((size, i) => [size, example[name].dims[i]]));
  await probe.release();
  const session = await createSession(ort, files, {
    enableGraphCapture: true,
    preferredOutputLocation: 'gpu-buffer',
    freeDimensionOverrides: Object.fromEntries(sizes.filter(([name]) => typeof name === 'string')),
  });
  const device = await ort.env.webgpu.device;
  const bound = mapValues(example, (tensor) => toGpu(ort, device, tensor));
  async function run(feeds) {
    for (const name in bound) device.queue.writeBuffer(bound[name].gpuBuffer, 0, feeds[name].data);
    const outputs = await session.run(bound);
    await Promise.all(Object.values(outputs).map((output) => output.getData()));
    return outputs;
  }
  return { session, run, isCaptured: true };
}

/** Throws unless every data set agrees with the reference, and adds the largest relative L2 error. */
async function verified(opened, { feeds, expected, tolerance }) {
  const errors = [];
  for (const [set, inputs] of feeds.entries()) {
    const outputs = await opened.run(inputs);
    check(outputs, expected[set], tolerance);
    errors.push(...Object.entries(expected[set]).map(([name, { data }]) => relativeL2(outputs[name].data, data)));
  }
  return { ...opened, error: Math.max(...errors) };
}

/** The median time that Dunlin's kernels take by the GPU's own clock. */
async function timeOnGpu(session, feeds) {
  const results = [];
  await repeat(async () => results.push(await session.timeGpu(feeds)), { runs: 1, milliseconds: 50 });
  return median(results);
}

async function openSteps(ort, engine, files, caches, data) {
  const { session, error } = await verified(await openPlain(ort, files, caches), data);
  const device = await ort.env.webgpu.device;
  const first = mapValues(data.feeds[0], (tensor, name) =>
    name.startsWith('past') ? toGpu(ort, device, tensor) : tensor,
  );
  const run = () => decode(ort, session, first);
  const { last: tokens } = await repeat(run, WARM_UP);
  const dispatches = (await countDispatches(run)) / DECODED_TOKENS;
  const time = async () => ({
    ms: { run: (await timeRuns(run)).ms / DECODED_TOKENS },
    profile: await profileOf(engine, session, run),
  });
  return { time, error, tokens, dispatches, cpuKernels: countCpuKernels(session) };
}

export async function open({ engine, workload: { dataSets, tolerance } }, files) {
  const ort = await loadEngine(engine);
  const read = (role) => Promise.all(dataSets.map((set) => readTensors(ort, set[role], fetchBytes)));
  const [feeds, expected] = [await read('inputs'), await read('outputs')];
  const data = { feeds, expected, tolerance };
  const caches = Object.keys(expected[0]).filter((name) => name.startsWith('present'));
  if (caches.length) return openSteps(ort, engine, files, caches, data);

  // The peer cannot capture a model of which it runs a node on the CPU.
  const plain = async () => verified(await openPlain(ort, files, []), data);
  const captured = async () => verified(await openCaptured(ort, files, feeds[0]), data);
  const orPlain = async ({ message }) => ({ ...(await plain()), whyNotCaptured: message });
  const { session, run, ...facts } = await (engine.role === 'peer' ? captured().catch(orPlain) : plain());

  const runInTurn = (count) => run(feeds[count % feeds.length]);
  await repeat(runInTurn, WARM_UP);
  async function time() {
    const { ms, times, last } = await timeRuns(runInTurn);
    check(last, expected[(times.length - 1) % feeds.length], tolerance);
    const gpuMs = session.timeGpu && (await timeOnGpu(session, feeds[0]));
    return { ms: { run: ms }, gpuMs, profile: await profileOf(engine, session, () => runInTurn(0)) };
  }
  return {
    ...facts,
    time,
    dispatches: await countDispatches(() => runInTurn(0)),
    cpuKernels: countCpuKernels(session),
  };
}
