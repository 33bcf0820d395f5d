// Decoding with the exports of export.py, in pages and in Node. `ort` is the package.
import { decodeByHand } from '../../examples/translate/by-hand.js';
import { expectEqual } from '../support/expect.mjs';
import { after } from '../support/gpu-trace.mjs';
import { remember, TILED_ATTENTION, WINOGRAD } from '../support/tuning.mjs';

export const TINY_T5 = 'tests/generation/tiny-t5';
export const TINY_GPT2 = 'tests/generation/tiny-gpt2';

/** The back ends and locations under which the loop by hand must work. */
export const MODES = ['wasm', 'webgpu'].flatMap((provider) => [
  { executionProviders: [provider] },
  { executionProviders: [provider], preferredOutputLocation: 'gpu-buffer' },
]);

export const nameOf = ({ executionProviders, preferredOutputLocation }) =>
  `${executionProviders}${preferredOutputLocation ? ' with preferredOutputLocation' : ''}`;

/** The first tokens of an iterator, which it then closes. */
export async function take(iterator, count = Infinity) {
  const tokens = [];
  for await (const token of iterator) if (tokens.push(token) === count) break;
  return tokens;
}

export async function openT5(ort, folder, options) {
  const encoder = await ort.InferenceSession.create(`${folder}/encoder_model.onnx`, options);
  const decoder = await ort.InferenceSession.create(`${folder}/decoder_model_merged.onnx`, options);
  return {
    decoder,
    /** The decoder's feeds. */
    async encode(prompt) {
      const input_ids = new ort.Tensor('int64', prompt, [1, prompt.length]);
      const attention_mask = new ort.Tensor('int64', new BigInt64Array(prompt.length).fill(1n), input_ids.dims);
      const { last_hidden_state } = await encoder.run({ input_ids, attention_mask });
      return { encoder_hidden_states: last_hidden_state, encoder_attention_mask: attention_mask };
    },
    release: () => Promise.all([encoder.release(), decoder.release()]),
  };
}

/** Both loops must give onnxruntime's tokens. The last two steps of each are profiled. */
export async function checkT5(ort, folder, options, runs) {
  const t5 = await openT5(ort, folder, options);
  for (const { prompt, tokens } of runs) {
    const feeds = await t5.encode(prompt);
    for (const loop of [decodeByHand(ort, t5.decoder, feeds), ort.generate(t5.decoder, [0], { feeds })]) {
      const made = [];
      for await (const token of loop) {
        if (made.push(token) === tokens.length) break;
        if (made.length === tokens.length - 2) t5.decoder.startProfiling();
      }
      expectEqual(made, tokens);
      const attention = quietly(() => t5.decoder.endProfiling()).kernels.filter(({ kind }) => kind === 'attention');
      expectEqual([attention.length > 0, attention.some(({ milliseconds }) => milliseconds > 0)], [true, true]);
    }
    feeds.encoder_hidden_states.dispose();
  }
  await t5.release();
}

export async function checkGpt2(ort, folder, options, runs) {
  const session = await ort.InferenceSession.create(`${folder}/model.onnx`, options);
  for (const { prompt, tokens } of runs)
    expectEqual(await take(ort.generate(session, prompt, { maxTokens: tokens.length })), tokens);
  await session.release();
}

export function quietly(action) {
  const { log } = console;
  console.log = () => {};
  try {
    return action();
  } finally {
    console.log = log;
  }
}

/** A profiled session runs no step ahead, so each step's work is its own. */
export async function* inTurn(session, steps) {
  session.startProfiling();
  try {
    yield* steps;
  } finally {
    session.handler.profiler = undefined;
  }
}

/** Counts calls into WebGPU from now on. `classes` has its interfaces. */
export function watchGpu(classes) {
  const counts = { dispatches: 0, submits: 0, shaders: 0, buffers: 0, liveBuffers: 0, liveBytes: 0 };
  // Commands may be recorded ahead and never used, so a dispatch counts when it is submitted.
  let recorded = 0;
  const dispatchesIn = new WeakMap();
  after(classes.GPUComputePassEncoder, 'dispatchWorkgroups', () => recorded++);
  after(classes.GPUCommandEncoder, 'finish', (_, commands) => {
    dispatchesIn.set(commands, recorded);
    recorded = 0;
  });
  after(classes.GPUQueue, 'submit', (_, __, list) => {
    if (list.length) counts.submits++; // an empty one only polls
    for (const commands of list) counts.dispatches += dispatchesIn.get(commands);
  });
  after(classes.GPUDevice, 'createShaderModule', () => counts.shaders++);
  after(classes.GPUDevice, 'createBuffer', (_, { size, usage }) => {
    if (!(usage & classes.GPUBufferUsage.QUERY_RESOLVE)) counts.buffers++; // those are the profiler's
    counts.liveBuffers++;
    counts.liveBytes += size;
  });
  after(classes.GPUBuffer, 'destroy', ({ size }) => {
    counts.liveBuffers--;
    counts.liveBytes -= size;
  });
  return counts;
}

/**
 * Takes `steps` steps on WebGPU after the first few, and gives the most that any asked of the GPU, the cache lengths at which
 * buffers were made, and by how much the memory and the plans grew.
 */
export async function watchT5(ort, counts, folder, loopName, steps) {
  const WARM = 6;
  // As on any real GPU, attention is not yet split into parts at these lengths, which would take another plan.
  await remember(ort, [TILED_ATTENTION | WINOGRAD, 1024]);
  const t5 = await openT5(ort, folder, MODES.at(-1));
  const [session, feeds] = [t5.decoder, await t5.encode([7, 21, 3, 40, 11, 29, 1])];
  const loop =
    loopName === 'generate'
      ? inTurn(session, ort.generate(session, [0], { feeds }))
      : decodeByHand(ort, session, feeds);
  const held = async () => [counts.liveBytes, (await ort.memoryUsage()).cpuBytes, session.placement().length];
  for (let i = 0; i < WARM; i++) await loop.next();
  const start = await held();
  const found = { dispatches: 0, doublingDispatches: 0, submits: 0, shaders: 0, allocatedAt: [] };
  for (let length = WARM + 1; length <= WARM + steps; length++) {
    const before = { ...counts };
    await loop.next();
    for (const name of ['submits', 'shaders']) found[name] = Math.max(found[name], counts[name] - before[name]);
    const name = length > 32 && Number.isInteger(Math.log2(length - 1)) ? 'doublingDispatches' : 'dispatches';
    found[name] = Math.max(found[name], counts.dispatches - before.dispatches);
    if (counts.buffers > before.buffers) found.allocatedAt.push(length);
  }
  const [gpuBytes, cpuBytes, kernels] = (await held()).map((value, i) => value - start[i]);
  await loop.return();
  feeds.encoder_hidden_states.dispose();
  await t5.release();
  return { ...found, gpuBytes, cpuBytes, kernels };
}
