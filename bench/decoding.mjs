// Times the cached steps of a merged T5 decoder with one engine. Runs in a page.
import { decodeByHand } from '../examples/translate/by-hand.js';
import { median } from './timing.mjs';

const SOURCE = [...Array.from({ length: 31 }, (_, i) => 1000 + i), 1];
/** The steps that are timed: the cache grows from the first of these to the second. */
const [SHORTEST, LONGEST] = [16, 48];

/** Encodes the source and opens the decoder. The caches stay on a GPU, and the logits come to the CPU. */
export async function openDecoder(ort, read, provider) {
  const options = { executionProviders: [provider], logSeverityLevel: 3 };
  const kept = (names) =>
    provider === 'wasm'
      ? {}
      : { preferredOutputLocation: Object.fromEntries(names.map((name) => [name, 'gpu-buffer'])) };
  const input_ids = new ort.Tensor('int64', SOURCE, [1, SOURCE.length]);
  const attention_mask = new ort.Tensor('int64', new BigInt64Array(SOURCE.length).fill(1n), input_ids.dims);
  const encoder = await ort.InferenceSession.create(await read('encoder_model.onnx'), {
    ...options,
    ...kept(['last_hidden_state']),
  });
  const { last_hidden_state } = await encoder.run({ input_ids, attention_mask });
  const feeds = { encoder_hidden_states: last_hidden_state, encoder_attention_mask: attention_mask };

  const caches = [0, 1, 2, 3, 4, 5].flatMap((layer) =>
    ['decoder.key', 'decoder.value', 'encoder.key', 'encoder.value'].map((kind) => `present.${layer}.${kind}`),
  );
  const session = await ort.InferenceSession.create(await read('decoder_model_merged.onnx'), {
    ...options,
    ...kept(caches),
  });
  const decoder = {
    inputMetadata: session.inputMetadata,
    async run(inputs) {
      const outputs = await session.run(inputs);
      decoder.logits = outputs.logits.data;
      return outputs;
    },
    loops: {
      'by hand': () => decodeByHand(ort, decoder, feeds),
      ...(ort.generate && { generate: () => ort.generate(session, [0], { feeds }) }),
    },
    encoder, // it owns the feed, in onnxruntime-web
  };
  return decoder;
}

async function decodeOnce(loop) {
  const iterator = loop();
  const tokens = [];
  const until = async (length) => {
    const start = performance.now();
    while (tokens.length < length) tokens.push((await iterator.next()).value);
    return performance.now() - start;
  };
  await until(SHORTEST);
  const result = (await until(LONGEST)) / (LONGEST - SHORTEST);
  await iterator.return();
  return { tokens: String(tokens), result };
}

/** The median time of a step over some decodings, after one to warm up. */
export async function timeLoop(loop, count) {
  const { tokens } = await decodeOnce(loop);
  const times = [];
  while (times.length < count) times.push((await decodeOnce(loop)).result);
  return { tokens, ms: median(times) };
}
