// What an application asks of transformers.js. Only the peer is given `binaries`, since it cannot reach its CDN.
import * as transformers from '@huggingface/transformers';
import { noise } from '../../api/models.mjs';

const { env, pipeline, Tensor } = transformers;

Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
env.localModelPath = '/.cache/hub/';

let submissions = 0;
const { submit } = GPUQueue.prototype;
GPUQueue.prototype.submit = function (commands) {
  submissions++;
  return submit.call(this, commands);
};

const task =
  (work) =>
  async ({ binaries, device = 'wasm', dtype = 'fp32', ...options }) => {
    if (binaries) env.backends.onnx.wasm.wasmPaths = binaries;
    const result = await work({ device, dtype, ...options });
    if (submissions > 0 !== (device === 'webgpu')) throw new Error(`${submissions} GPU submissions on ${device}`);
    return result;
  };

export const embed = task(async ({ batches = [['A wader.']], ...loading }) => {
  const extract = await pipeline('feature-extraction', 'minilm', loading);
  const embeddings = [];
  for (const texts of batches) embeddings.push(...(await extract(texts, { pooling: 'mean', normalize: true })).data);
  await extract.dispose();
  return embeddings;
});

export const translate = task(async (loading) => {
  const translator = await pipeline('translation', 't5-small', loading);
  const [{ translation_text }] = await translator('translate English to French: The house', {
    max_new_tokens: 16,
  });
  await translator.dispose();
  return translation_text;
});

export const complete = task(async (loading) => {
  const generator = await pipeline('text-generation', 'smollm2', loading);
  const [{ generated_text }] = await generator('The capital of France is', { max_new_tokens: 3, do_sample: false });
  await generator.dispose();
  return generated_text;
});

/** As kokoro-js does it. A voice has a style for each length of text. */
export const speak = task(async (loading) => {
  const tokenizer = await transformers.AutoTokenizer.from_pretrained('kokoro');
  const model = await transformers.StyleTextToSpeech2Model.from_pretrained('kokoro', loading);
  const voice = await (await fetch('/tests/apps/node_modules/kokoro-js/voices/af_heart.bin')).arrayBuffer();
  const phonemes = 'həlˈoʊ';
  const style = new Tensor('float32', new Float32Array(voice, 4 * 256 * phonemes.length, 256), [1, 256]);
  const speed = new Tensor('float32', [1], [1]);
  const { waveform } = await model({ input_ids: tokenizer(phonemes).input_ids, style, speed });
  return Array.from(waveform.data);
});

/** The functions that the library runs as one-node models, each at two sizes. */
export const operate = task(async () => {
  const { interpolate_4d, matmul, rfft, slice, topk } = transformers;
  const random = (...dims) => new Tensor('float32', noise(dims, 3).data, dims);
  const results = {};
  for (const n of [5, 12]) {
    const image = random(1, 3, n, 7);
    for (const mode of ['nearest', 'bilinear', 'bicubic'])
      results[`${mode} ${n}`] = await interpolate_4d(image, { size: [9, n + 1], mode });
    results[`matmul ${n}`] = await matmul(random(3, n), random(n, 4));
    results[`rfft ${n}`] = await rfft(random(2, n), new Tensor('int64', [1n], []));
    results[`slice ${n}`] = await slice(image, [1, -1], [n, 0], [2, 3], [2, -3]);
    [results[`top values ${n}`], results[`top indices ${n}`]] = await topk(random(2, 40), n);
  }
  return Object.entries(results).map(([name, { dims, data }]) => ({ name, dims, data: Array.from(data, Number) }));
});
