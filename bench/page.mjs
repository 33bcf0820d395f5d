// One round of one engine on one workload. Runs in a fresh page.
import { fetchBytes, readTensors } from '../tests/conformance/case.mjs';
import { argmax, shapeMismatch, valueMismatch } from '../tests/conformance/sample.mjs';

// Both engines start in the browser's baseline compiler, and need a moment to leave it. This follows the checked runs.
const WARM_UP = { runs: 1, milliseconds: 500 };
const TIMED = { runs: 5, milliseconds: 800 };
const DECODED_TOKENS = 32;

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

function check(outputs, expected, tolerance) {
  for (const [name, wanted] of Object.entries(expected)) {
    const why = shapeMismatch(outputs[name], wanted) ?? valueMismatch(outputs[name], wanted, tolerance);
    if (why) throw new Error(`output "${name}" ${why}`);
  }
}

/** Greedy decoding, with each step's caches fed to the next. */
async function decode(ort, session, firstFeeds) {
  const feeds = { ...firstFeeds };
  const tokens = [];
  while (tokens.length < DECODED_TOKENS) {
    const { logits, ...caches } = await session.run(feeds);
    tokens.push(argmax(logits.data));
    feeds.input_ids = new ort.Tensor('int64', [tokens.at(-1)], [1, 1]);
    for (const [name, cache] of Object.entries(caches)) feeds[name.replace('present', 'past_key_values')] = cache;
  }
  return tokens;
}

/** Calls `run` with 0, 1, 2... until both minimums are met. Resolves to each call's time and the last result. */
async function repeat(run, { runs, milliseconds }) {
  const times = [];
  let last;
  for (const end = performance.now() + milliseconds; times.length < runs || performance.now() < end; ) {
    const start = performance.now();
    last = await run(times.length);
    times.push(performance.now() - start);
  }
  return { times, last };
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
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

  if (session.inputNames.some((name) => name.startsWith('past_key_values'))) {
    const run = () => decode(ort, session, feeds[0]);
    await repeat(run, WARM_UP);
    const { times, last } = await repeat(run, TIMED);
    return { ms: median(times) / DECODED_TOKENS, createMs, wasmBytes: wasmBytes(), tokens: last };
  }
  const run = (count) => session.run(feeds[count % feeds.length]);
  await repeat(run, WARM_UP);
  const { times, last } = await repeat(run, TIMED);
  check(last, expected[(times.length - 1) % feeds.length], workload.tolerance);
  return { ms: median(times), createMs, wasmBytes: wasmBytes() };
}
