// The manual's JavaScript, each block in a freshly loaded page. An entry has the `files` that the sample fetches, as bytes or as
// paths in the repository; the names that it is `given`; and a `check` of those names and its own, or the error that
// it `throws`. Node reads this file for the `files`.
import * as dunlin from 'dunlin';
import { COUNTER, ENDLESS } from '../api/cancelling.mjs';
import { ADDER_FEEDS, adder, expectAdds, floats, product } from '../api/models.mjs';
import { TINY_GPT2, TINY_T5 } from '../generation/decoding.mjs';
import { expectClose, expectEqual } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { ADAPTER_SCRIPTS } from './adapters.mjs';
import { MEDIA_SCRIPTS } from './media.mjs';

const { env, InferenceSession, listBackends, modelCache, Tensor } = dunlin;
const ON_GPU = { executionProviders: ['webgpu'] };

const json = async (path) => (await fetch(path)).json();
const fetched = (pattern) => performance.getEntriesByType('resource').filter(({ name }) => pattern.test(name));

/** A model with an output for each of `operators`, all of the one input. */
const applying = (input, operators) =>
  model({
    inputs: { [input]: ['float32'] },
    outputs: Object.fromEntries(Object.keys(operators).map((name) => [name, ['float32']])),
    nodes: Object.entries(operators).map(([name, operator]) => node(operator, [input], [name])),
  });

const ONE_CONVOLUTION = model({
  inputs: { input: ['float32', [1, 1, 1, 2]] },
  outputs: { logits: ['float32', [1, 1, 1, 2]] },
  weights: { w: floats([1, 1, 1, 1], [0]) },
  nodes: [node('Conv', ['input', 'w'], ['logits'])],
});

const TWO_HEADS = model({
  inputs: { input: ['float32', [1, 2]] },
  outputs: { kind: ['float32'], size: ['float32'] },
  weights: { a: floats([2], [1, 2]), b: floats([2], [3, 4]) },
  nodes: [node('Mul', ['input', 'a'], ['kind']), node('Mul', ['input', 'b'], ['size'])],
});

/** The second of a tiny generator's recorded runs, whose prompt is one token, and a `show` that collects. */
async function generation(folder) {
  const [[, { prompt, tokens }], shown] = [await json(`${folder}/expected.json`), []];
  return { prompt, tokens, shown, show: (token) => shown.push(token) };
}

const checkShown = ({ shown, tokens }) => expectEqual([shown.length, shown.slice(0, tokens.length)], [64, tokens]);

const QUESTION = [{ role: 'user', content: 'Why do birds migrate?' }];

export const SCRIPTS = {
  'classical.md: output_probability': {
    files: { 'notes.onnx': 'tests/classical/tiny-pipelines/tf-idf/model.onnx' },
    check: ({ label, confidence }) => expectEqual([label, confidence > 0.5], ['dunlin', true]),
  },

  'classical.md: com.example.Leak': {
    files: { 'custom.onnx': applying('x', { y: 'com.example.Leak' }) },
    check: async ({ session }) => expectClose((await session.run({ x: floats([2], [3, -10]) })).y.data, [3, -1]),
  },

  ...ADAPTER_SCRIPTS,
  ...MEDIA_SCRIPTS,
  'chat.md: Chat.create': {
    chatFolder: 'smollm2',
    given: () => ({ onProgress() {} }),
    check: ({ chat, messages }) => expectEqual([messages.length, chat.report.completionTokens > 0], [2, true]),
  },

  'chat.md: const schema': {
    chatFolder: 'smollm2',
    given: async () => ({ chat: await (await import('dunlin/chat')).Chat.create('./smollm2/'), messages: QUESTION }),
    check: ({ bird, migrates }) => expectEqual([typeof bird, typeof migrates], ['string', 'boolean']),
  },

  'api.md: assetPath': {
    async check() {
      await expectAdds(await InferenceSession.create(adder()));
      expectEqual([fetched(/\/assets\/dunlin\/.*wasm$/).length, fetched(/\/dist\/.*wasm$/).length], [1, 0]);
    },
  },

  'api.md: byteOffset': {
    given: () => ({
      model: adder(),
      options: {},
      arrayBuffer: Uint8Array.of(0, ...adder(), 0).buffer,
      byteOffset: 1,
      byteLength: adder().length,
    }),
    check: ({ session, fromPart }) => Promise.all([session, fromPart].map(expectAdds)),
  },

  'api.md: mask: null': {
    given: async () => ({
      session: await InferenceSession.create(applying('x', { logits: 'Neg', mask: 'Sign', other: 'Abs' })),
      x: floats([2], [3, -4]),
      target: new Tensor('float32', [0, 0]),
    }),
    check({ all, some, filled, target }) {
      expectEqual([all, some, filled].map(Object.keys).map(String), ['logits,mask,other', 'logits', 'logits,mask']);
      expectEqual([filled.logits === target, target.data, filled.mask.data], [true, [-3, 4], [1, -1]]);
    },
  },

  'backends.md: passedOver': {
    files: { 'model.onnx': adder() },
    async check({ session }) {
      const statuses = await listBackends();
      const best = statuses.findIndex(({ reason }) => !reason);
      const unfit = statuses.slice(0, best).map(({ name, reason }) => ({ name, reason }));
      expectEqual([session.backend, session.passedOver], [statuses[best].name, unfit]);
    },
  },

  'backends.md: fromGpuBuffer': {
    files: { 'encoder.onnx': applying('image', { features: 'GlobalMaxPool' }) },
    async given() {
      const decoder = await InferenceSession.create(applying('features', { mask: 'Neg' }), ON_GPU);
      const { device } = env.webgpu;
      const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST;
      const [buffer, own] = [4 * 3 * 224 * 224, 4 * 3].map((size) => device.createBuffer({ size, usage }));
      device.queue.writeBuffer(buffer, 4 * 224 * 224, Float32Array.of(7));
      return { decoder, buffer, ownGpuTensor: Tensor.fromGpuBuffer(own, { dataType: 'float32', dims: [1, 3, 1, 1] }) };
    },
    async check({ decoder, features, ownGpuTensor }) {
      expectEqual([features.location, (await decoder.run({ features: ownGpuTensor })).mask.data], ['none', [0, 7, 0]]);
    },
  },

  'backends.md: startProfiling': {
    given: async () => ({ session: await InferenceSession.create(adder(), ON_GPU), feeds: ADDER_FEEDS }),
    check({ kernels, table, trace }) {
      expectEqual([kernels[0].device, /Add/.test(table), trace.traceEvents.length], ['gpu', true, kernels.length]);
    },
  },

  'deploying.md: model.js': {
    async given() {
      const digit = (await json('examples/demo/digits.json'))[3];
      return { digit, pixels: Float32Array.from(atob(digit.pixels), (pixel) => pixel.charCodeAt(0) / 255) };
    },
    check({ logits, digit }) {
      const best = (scores) => scores.indexOf(Math.max(...scores));
      expectEqual([logits.dims, best(logits.data)], [[1, 10], best(digit.logits)]);
    },
  },

  'generating.md: tokenizer': {
    files: { 'distilgpt2/model.onnx': `${TINY_GPT2}/model.onnx` },
    async given() {
      const run = await generation(TINY_GPT2);
      return { ...run, tokenizer: { encode: () => ({ ids: run.prompt }) } };
    },
    check: checkShown,
  },

  'generating.md: likeliest': {
    async given() {
      const [{ prompt }, shown] = [await generation(TINY_GPT2), []];
      const session = await InferenceSession.create(`${TINY_GPT2}/model.onnx`);
      return { session, ids: prompt, shown, show: (...values) => shown.push(values) };
    },
    check({ shown }) {
      const isSound = ([token, logProb, [best]]) => token !== 13 && logProb <= best.logProb && best.logProb <= 0;
      expectEqual(shown.map(isSound), Array(8).fill(true));
    },
  },

  'generating.md: later.restore': {
    async given() {
      const run = await generation(TINY_GPT2);
      const session = await InferenceSession.create(`${TINY_GPT2}/model.onnx`);
      return { ...run, session, turns: [run.prompt, run.tokens.slice(8, 12)] };
    },
    check: ({ later, prompt, tokens }) => expectEqual(later.tokens, [...prompt, ...tokens.slice(0, 19)]),
  },

  'generating.md: pictureEmbeddings': {
    files: { 'embed_tokens.onnx': 'tests/generation/tiny-vision/embed_tokens.onnx' },
    async given() {
      const [folder, shown] = ['tests/generation/tiny-vision', []];
      const { before: tokensBefore, picture, after: tokensAfter, tokens } = await json(`${folder}/expected.json`);
      const decoder = await InferenceSession.create(`${folder}/model.onnx`, { precision: 'exact' });
      const pictureEmbeddings = new Tensor('float32', picture.data, picture.dims);
      const show = (token) => shown.push(token);
      return { decoder, tokensBefore, pictureEmbeddings, tokensAfter, tokens, shown, show };
    },
    check: ({ shown, tokens }) => expectEqual(shown, tokens),
  },

  'generating.md: encoder.run': {
    async given() {
      const run = await generation(TINY_T5);
      const [input_ids, attention_mask] = [run.prompt, [1]].map((values) => new Tensor('int64', values, [1, 1]));
      const encoder = await InferenceSession.create(`${TINY_T5}/encoder_model.onnx`);
      const decoder = await InferenceSession.create(`${TINY_T5}/decoder_model_merged.onnx`);
      return { ...run, encoder, decoder, input_ids, attention_mask };
    },
    check: checkShown,
  },

  'loading.md: AbortController': {
    files: { 'model.onnx': product().bytes },
    given: () => ({ url: 'model.onnx', bar: document.createElement('progress') }),
    async check({ sessions, bar }) {
      const { bytes, expectRight } = product();
      const copies = Math.round((await dunlin.memoryUsage()).cpuBytes / bytes.length);
      expectEqual([sessions.length, fetched(/model\.onnx/).length, copies, bar.value], [4, 1, 1, 1]);
      expectEqual((await modelCache.list())[0].complete, true);
      for (const session of sessions) await expectRight(session, 1);
    },
  },

  'loading.md: memoryUsage': {
    given: async () => ({ session: await InferenceSession.create(product().bytes) }),
    check({ cpuBytes, reservedBytes, gpuBytes }) {
      expectEqual([Math.round(cpuBytes / product().bytes.length), reservedBytes > cpuBytes, gpuBytes], [1, true, 0]);
    },
  },

  'loading.md: modelCache': {
    files: { 'model.onnx': adder() },
    async given() {
      await modelCache.clear();
      await InferenceSession.create('model.onnx', { cache: true });
      return { url: 'model.onnx' };
    },
    async check({ files }) {
      expectEqual(files, [{ url: `${location.origin}/model.onnx`, bytes: adder().length, complete: true }]);
      expectEqual(await modelCache.list(), []);
    },
  },

  'loading.md: AbortSignal.timeout': {
    given: async () => ({ session: await InferenceSession.create(COUNTER), feeds: ENDLESS }),
    throws: 'AbortError',
  },

  'training.md: two-heads.onnx': {
    files: { 'two-heads.onnx': TWO_HEADS },
    given: () => ({ input: floats([1, 2], [0, 0]), kind: new Tensor('int64', [1]), size: floats([1, 2], [2, 2]) }),
    // Both outputs stay 0. The smoothed weights are 0.05 * 1 + 0.95 * 5, over the label's 5.
    check: ({ loss }) => expectClose([loss], [(4.8 / 5) * Math.LN2 + 0.5 * 4]),
  },

  'training.md: unet.onnx': {
    files: { 'unet.onnx': ONE_CONVOLUTION },
    given() {
      // It falls back to wasm. A software GPU would spend seconds on the shaders.
      delete Navigator.prototype.gpu;
      const row = (...values) => floats([1, 1, 1, 2], values);
      return { batches: Array(3).fill({ input: row(1, 5), target: row(1, 0), mask: row(1, 0) }) };
    },
    // Under a steady gradient, each of Adam's steps moves a weight by the learning rate.
    async check({ bytes, batches: [{ input }] }) {
      const { logits } = await (await InferenceSession.create(bytes)).run({ input });
      expectClose(logits.data, [3e-4, 15e-4], 1e-3);
    },
  },
};

/** A sample with no imports of its own is a fragment, which may use any of the package's names. */
export async function runScript(name, hasImports) {
  const { given, check, throws } = SCRIPTS[name];
  Object.assign(globalThis, hasImports ? {} : dunlin, await given?.());
  const running = import('/sample.mjs');
  if (throws) return expectEqual(await running.catch((error) => error.name), throws);
  const { lookUp } = await running;
  await check(new Proxy({}, { get: (_, variable) => lookUp(variable) }));
}
