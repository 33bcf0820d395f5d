// A language model from onnxruntime-genai's builder, in a loop written by hand or through Dunlin's `generate`.
import { argmax, relativeL2 } from '../../../tests/conformance/sample.mjs';
import { textPositions } from '../../../tests/generation/llamas.mjs';
import { check, DECODED_TOKENS } from '../../timing.mjs';
import { countCpuKernels, createSession, keptOnGpu, loadEngine, profileOf } from './common.mjs';
import { countDispatches } from './meters.mjs';
import { fetchJson, readAnswers, timePrompts, warmUp } from './prompts.mjs';

// The caches and the recurrent states, as the builder names them.
const pastsOf = (session) => session.inputMetadata.filter(({ name }) => name.startsWith('past'));
const presentOf = ({ name }) => name.replace(/^past[^.]*/, 'present');

/** Those of every layer, since a session ignores the names that it lacks. */
const possiblePresents = (config) =>
  Array.from({ length: config.num_hidden_layers }, (_, i) =>
    ['key', 'value', 'conv', 'recurrent'].map((kind) => `present.${i}.${kind}`),
  ).flat();

function firstState(ort, config, { shape }) {
  const sizes = { batch_size: 1, past_sequence_length: 0, kv_cache_dim: config.head_size };
  const dims = shape.map((size) => sizes[size] ?? size);
  return new ort.Tensor('float16', new Uint16Array(dims.reduce((a, b) => a * b)), dims);
}

/** Yields tokens without end. The caches stay on the GPU, and `choose` is given each step's logits on the CPU. */
async function* byHand({ ort, session, config }, prompt, choose = argmax) {
  const pasts = pastsOf(session);
  const hasPositions = session.inputNames.includes('position_ids');
  let caches = pasts.map((port) => firstState(ort, config, port));
  try {
    for (let [ids, length] = [prompt, prompt.length]; ; length++) {
      const outputs = await session.run({
        input_ids: new ort.Tensor('int64', ids, [1, ids.length]),
        attention_mask: new ort.Tensor('int64', new BigInt64Array(length).fill(1n), [1, length]),
        ...(hasPositions && { position_ids: textPositions(ort, length - ids.length, length) }),
        ...Object.fromEntries(pasts.map(({ name }, i) => [name, caches[i]])),
      });
      for (const cache of caches) cache.dispose();
      caches = pasts.map((port) => outputs[presentOf(port)]);
      const { buffer, byteOffset, length: count } = outputs.logits.data;
      ids = [choose(new Float16Array(buffer, byteOffset, count))];
      yield ids[0];
    }
  } finally {
    for (const cache of caches) cache.dispose();
  }
}

/** Takes the first token of a loop, and then DECODED_TOKENS more inside `around`. */
async function take(loop, around = (steps) => steps()) {
  const start = performance.now();
  const tokens = [(await loop.next()).value];
  const middle = performance.now();
  const result = await around(async () => {
    while (tokens.length <= DECODED_TOKENS) tokens.push((await loop.next()).value);
  });
  const decodingMs = performance.now() - middle;
  await loop.return();
  return { tokens, promptMs: middle - start, decodingMs, result };
}

const asOutputs = (data) => ({ logits: { type: 'float32', dims: [data.length], data } });

/** The largest relative L2 error of any step's logits, when the reference's own tokens are fed back. */
async function largestError(model, answers, tolerance) {
  const errors = [];
  for (const { prompt, tokens, logits } of answers) {
    let step = 0;
    const follow = (got) => {
      check(asOutputs(got), asOutputs(logits[step]), tolerance);
      errors.push(relativeL2(got, logits[step]));
      return tokens[step++];
    };
    await take(byHand(model, prompt, follow));
  }
  return Math.max(...errors);
}

export async function open({ engine, workload }, files) {
  const ort = await loadEngine(engine);
  const config = (await fetchJson(`${workload.folder}/genai_config.json`)).model.decoder;
  const answers = await readAnswers(workload);
  const session = await createSession(ort, files, engine.usesGenerate ? {} : keptOnGpu(possiblePresents(config)));
  const model = { ort, session, config };
  const loop = (prompt) =>
    engine.usesGenerate ? ort.generate(session, prompt, { maxTokens: 1 + DECODED_TOKENS }) : byHand(model, prompt);
  const complete = (prompt) => take(loop(prompt));

  // `generate` shows no logits, so it is judged by its tokens. Either check is also the warm-up.
  let error;
  if (engine.usesGenerate) await warmUp(complete, answers);
  else error = await largestError(model, answers, workload.tolerance);
  const dispatches = (await take(loop(answers[0].prompt), countDispatches)).result / DECODED_TOKENS;
  const completeAll = async () => {
    for (const { prompt } of answers) await complete(prompt);
  };
  const time = async () => ({
    ...(await timePrompts(complete, answers)),
    profile: await profileOf(engine, session, completeAll),
  });
  return { time, error, dispatches, cpuKernels: countCpuKernels(session) };
}
