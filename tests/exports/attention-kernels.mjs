// No scores are stored: attention has one kernel, and no other works over the queries and the keys at once.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession, Tensor } from 'dunlin';
import { model, node } from '../support/onnx.mjs';

env.wasm.numThreads = 1;

const TOKENS = 37; // no other size here is a multiple of it
const SHAPES = { x: [1, TOKENS, 16], heads: [1, 2, TOKENS, 8], sinks: [2], weights: [16, 48], bias: [48] };
const zeros = (type, dims) => {
  const Elements = type === 'float16' ? Uint16Array : Float32Array;
  return new Tensor(type, new Elements(dims.reduce((a, b) => a * b)), dims);
};
const int32 = (dims, value) => ({ type: 'int32', dims, data: Int32Array.of(value) });

const grouped = (sinks, attributes) =>
  node('com.microsoft.GroupQueryAttention', ['x', 'x', 'x', '', '', 'last', 'total', '', '', '', '', sinks], ['y'], {
    num_heads: 2,
    kv_num_heads: 2,
    ...attributes,
  });
const SQUASH = {
  inputs: { raw: ['float32'] },
  outputs: { squashed: ['float32'] },
  nodes: [node('Tanh', ['raw'], ['squashed'])],
};

const OPERATORS = {
  Attention: node('Attention', ['heads', 'heads', 'heads'], ['y'], { is_causal: 1, softcap: { float: 30 } }),
  FlexAttention: node('ai.onnx.preview.FlexAttention', ['heads', 'heads', 'heads'], ['y'], {
    score_mod: SQUASH,
    softmax_precision: 1,
  }),
  'com.microsoft.Attention': node('com.microsoft.Attention', ['x', 'weights', 'bias'], ['y'], {
    num_heads: 2,
    unidirectional: 1,
  }),
  MultiHeadAttention: node('com.microsoft.MultiHeadAttention', ['x', 'x', 'x'], ['y'], { num_heads: 2 }),
  GroupQueryAttention: grouped('', {}),
  'GroupQueryAttention with sinks and a window': grouped('sinks', { local_window_size: 9 }),
};

const MODELS = new Map();
for (const type of ['float32', 'float16']) {
  const inputs = Object.fromEntries(Object.entries(SHAPES).map(([name, dims]) => [name, [type, dims]]));
  const weights = { last: int32([1], TOKENS - 1), total: int32([], TOKENS) };
  const common = { opset: 26, domains: ['com.microsoft', 'ai.onnx.preview'], inputs, outputs: { y: [type] }, weights };
  for (const [name, operator] of Object.entries(OPERATORS))
    MODELS.set(`${name} in ${type}`, model({ ...common, nodes: [operator] }));
}
for (const name of ['eager-float32', 'eager-float16', 'eager-qdq', 'sdpa-float32', 'sdpa-float16'])
  MODELS.set(`the ${name} export`, `tests/exports/attention-${name}.onnx`);

/** A mask is [queries, keys] too, but is the same for every head. */
const isOverScores = ({ shape }) => JSON.parse(shape).reduce((a, b) => a * b, 1) % (2 * TOKENS ** 2) === 0;

export function testAttentionKernels(provider, device) {
  for (const [name, source] of MODELS) {
    test(`${name} on ${provider}`, async (t) => {
      const session = await InferenceSession.create(source, { executionProviders: [provider] });
      t.after(() => session.release());
      await session.run(
        Object.fromEntries(session.inputMetadata.map(({ name, type }) => [name, zeros(type, SHAPES[name])])),
      );
      const kernels = session.placement();
      const isAttention = ({ kind }) => kind === 'attention';
      assert.deepEqual(
        kernels.filter((kernel) => !isAttention(kernel) && isOverScores(kernel)),
        [],
      );
      assert.deepEqual(
        kernels.filter(isAttention).map((kernel) => kernel.device),
        [device],
      );
    });
  }
}
