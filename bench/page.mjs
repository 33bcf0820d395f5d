// One round of one engine on one workload. Runs in a fresh page.
import { fetchBytes, readTensors } from '../tests/conformance/case.mjs';
import { check, DECODED_TOKENS, decode, isDecoder, median, repeat } from './timing.mjs';

// Both engines start in the browser's baseline compiler, and need a moment to leave it. This follows the checked runs.
const WARM_UP = { runs: 1, milliseconds: 500 };
const TIMED = { runs: 5, milliseconds: 800 };

/** Returns a function that adds up every wasm memory made from now on. They never shrink, so that is the peak. */
function watchMemories() {
  const memories = new Set();
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, parameters) {
      const memory = new Memory(...parameters);
      memories.add(memory);
      return memory;
    },
  });
  const exports = Object.getOwnPropertyDescriptor(WebAssembly.Instance.prototype, 'exports');
  Object.defineProperty(WebAssembly.Instance.prototype, 'exports', {
    get() {
      const values = exports.get.call(this);
      for (const value of Object.values(values)) if (value instanceof WebAssembly.Memory) memories.add(value);
      return values;
    },
  });
  return () => [...memories].reduce((sum, memory) => sum + memory.buffer.byteLength, 0);
}

/** Throws unless the outputs agree with native onnxruntime's, both before and in the timed runs. */
export async function measure({ engine, workload, provider, threads }) {
  if (!crossOriginIsolated) throw new Error('the page is not isolated, so it has no threads');
  const wasmBytes = watchMemories();
  const ort = await import(engine);
  ort.env.wasm.numThreads = threads;
  const read = (role) => Promise.all(workload.dataSets.map((set) => readTensors(ort, set[role], fetchBytes)));
  const [feeds, expected] = [await read('inputs'), await read('outputs')];

  const start = performance.now();
  const session = await ort.InferenceSession.create(`/${workload.folder}/model.onnx`, {
    executionProviders: [provider],
  });
  const createMs = performance.now() - start;
  for (const [set, inputs] of feeds.entries()) check(await session.run(inputs), expected[set], workload.tolerance);

  if (isDecoder(session)) {
    const run = () => decode(ort, session, feeds[0]);
    await repeat(run, WARM_UP);
    const { times, last } = await repeat(run, { ...TIMED, runs: 1 }); // each is many steps
    return { ms: median(times) / DECODED_TOKENS, createMs, wasmBytes: wasmBytes(), tokens: last };
  }
  const run = (count) => session.run(feeds[count % feeds.length]);
  await repeat(run, WARM_UP);
  const { times, last } = await repeat(run, TIMED);
  check(last, expected[(times.length - 1) % feeds.length], workload.tolerance);
  return { ms: median(times), createMs, wasmBytes: wasmBytes() };
}
