// The contestants of gpu.mjs. Each opens a workload as `{ ort, session, run(feeds), toGpu(tensor) }`, where `run`
// takes tensors on the CPU and gives them there.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { create, globals } from 'webgpu';
import { ROOT } from '../scripts/server.mjs';

export const PEER = join(ROOT, 'node_modules/onnxruntime-web');

// The peer expects a browser's globals, and hands Dawn shared memory, which Dawn's binding refuses.
Object.assign(globalThis, globals);
globalThis.navigator ??= { userAgent: '' };
navigator.gpu = create(['disable-dawn-features=timestamp_quantization']);
const { writeBuffer } = globals.GPUQueue.prototype;
globals.GPUQueue.prototype.writeBuffer = function (buffer, offset, data, ...range) {
  const shared = (data.buffer ?? data) instanceof SharedArrayBuffer;
  if (!shared) return writeBuffer.call(this, buffer, offset, data, ...range);
  const [start = 0, size] = range;
  const view = data.buffer ? data.subarray(start, size && start + size) : new Uint8Array(data, start, size);
  return writeBuffer.call(this, buffer, offset, view.slice());
};

/** How many dispatches and submits `action` makes. */
export async function countCalls(action) {
  const counts = { dispatches: 0, submits: 0 };
  const restores = [
    ['dispatches', globals.GPUComputePassEncoder.prototype, 'dispatchWorkgroups'],
    ['submits', globals.GPUQueue.prototype, 'submit'],
  ].map(([count, owner, name]) => {
    const original = owner[name];
    owner[name] = function (...parameters) {
      counts[count]++;
      return original.apply(this, parameters);
    };
    return () => Object.assign(owner, { [name]: original });
  });
  try {
    await action();
  } finally {
    for (const restore of restores) restore();
  }
  return counts;
}

/** Exits unless there is one. */
export async function realAdapter() {
  const adapter = await navigator.gpu.requestAdapter();
  if (adapter && !adapter.info.isFallbackAdapter) return adapter;
  console.error('There is no real GPU here, and the times of a software one say nothing.');
  process.exit(1);
}

export async function loadPeer() {
  const ort = await import(pathToFileURL(join(PEER, 'dist/ort.min.mjs')));
  ort.env.logLevel = 'error';
  ort.env.wasm.numThreads = 1;
  ort.env.wasm.wasmPaths = { mjs: pathToFileURL(join(PEER, 'dist/ort-wasm-simd-threaded.jsep.mjs')).href };
  ort.env.wasm.wasmBinary ??= await readFile(join(PEER, 'dist/ort-wasm-simd-threaded.jsep.wasm'));
  return ort;
}

async function open(ort, model, options) {
  const session = await ort.InferenceSession.create(model, {
    executionProviders: ['webgpu'],
    logSeverityLevel: 3,
    ...options,
  });
  const device = await ort.env.webgpu.device;
  const toGpu = ({ type, dims, data }) => {
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const buffer = device.createBuffer({ size: 16 * Math.ceil(data.byteLength / 16), usage });
    device.queue.writeBuffer(buffer, 0, data);
    return ort.Tensor.fromGpuBuffer(buffer, { dataType: type, dims });
  };
  return { ort, session, device, toGpu, run: (feeds) => session.run(feeds) };
}

/**
 * Graph capture wants fixed sizes, the same input buffers at each run, and outputs that stay on the GPU. It gives
 * undefined for a model that the peer will not capture, which is one with a node that it runs on the CPU.
 */
async function openCaptured(model, options, example) {
  const ort = await loadPeer();
  const plain = await ort.InferenceSession.create(model, { executionProviders: ['webgpu'], logSeverityLevel: 3 });
  const sizes = plain.inputMetadata.flatMap(({ name, shape }) => shape.map((size, i) => [size, example[name].dims[i]]));
  await plain.release();
  const engine = await open(ort, model, {
    ...options,
    enableGraphCapture: true,
    preferredOutputLocation: 'gpu-buffer',
    freeDimensionOverrides: Object.fromEntries(sizes.filter(([name]) => typeof name === 'string')),
  }).catch((error) => {
    if (!/cannot use the graph capture/.test(error.message)) throw error;
  });
  if (!engine) return undefined;
  const bound = Object.fromEntries(Object.entries(example).map(([name, tensor]) => [name, engine.toGpu(tensor)]));
  const run = async (feeds) => {
    for (const name in bound) engine.device.queue.writeBuffer(bound[name].gpuBuffer, 0, feeds[name].data);
    const outputs = await engine.session.run(bound);
    await Promise.all(Object.values(outputs).map((output) => output.getData()));
    return outputs;
  };
  return { ...engine, run };
}

async function loadDunlin() {
  const ort = await import('../dist/dunlin.mjs');
  ort.env.wasm.numThreads = 1;
  return ort;
}

export const ENGINES = {
  peer: async (model, options) => open(await loadPeer(), model, options),
  captured: openCaptured,
  dunlin: async (model, options) => open(await loadDunlin(), model, options),
};
