// The com.microsoft operators name what is wrong with their inputs.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, Tensor } from '../../dist/dunlin.mjs';
import { model, node } from '../support/onnx.mjs';

const filled = (type, dims, value = 1) => new Tensor(type, Array(dims.reduce((a, b) => a * b)).fill(value), dims);

async function run(operator, tensors, attributes) {
  const names = tensors.map((tensor, i) => (tensor ? `x${i}` : ''));
  const given = names.flatMap((name, i) => (name ? [[name, tensors[i]]] : []));
  const bytes = model({
    inputs: Object.fromEntries(given.map(([name, { type, dims }]) => [name, [type, dims]])),
    outputs: { y: ['float32'] },
    nodes: [node(`com.microsoft.${operator}`, names, ['y'], attributes)],
    domains: ['com.microsoft'],
  });
  const session = await InferenceSession.create(bytes);
  return session.run(Object.fromEntries(given)).finally(() => session.release());
}

const [A, B, SCALES] = [filled('float32', [1, 32]), filled('uint8', [2, 1, 16], 0x99), filled('float32', [2])];
const multiply = (tensors, changes) => run('MatMulNBits', tensors, { K: 32, N: 2, block_size: 32, ...changes });

test('MatMulNBits refuses blocks that do not fit', async () => {
  assert.deepEqual([...(await multiply([A, B, SCALES])).y.data], [32, 32]);
  await assert.rejects(multiply([A, B, filled('float32', [3])]), /scales has shape \[3\].*\[2,1\]/);
  await assert.rejects(multiply([A, B, SCALES], { N: 3 }), /B has shape \[2,1,16\]/);
  await assert.rejects(multiply([A, B, SCALES], { K: 31 }), /A has shape \[1,32\]/);
  await assert.rejects(multiply([A, B, SCALES], { bits: 3 }), /bits is 3/);
  await assert.rejects(multiply([A, B, SCALES], { block_size: 24 }), /block_size is 24/);
  await assert.rejects(multiply([A, B, SCALES, null, filled('int32', [32], 0)]), /g_idx/);
});

test('GroupQueryAttention refuses a length past its cache', async () => {
  const [row, past] = [filled('float32', [1, 1, 8]), filled('float32', [1, 1, 3, 8])];
  const attend = (last) =>
    run('GroupQueryAttention', [row, row, row, past, past, filled('int32', [1], last), filled('int32', [1], 4)], {
      num_heads: 1,
      kv_num_heads: 1,
    });
  assert.deepEqual((await attend(3)).y.data, row.data);
  await assert.rejects(attend(9), /seqlens_k has 9, which does not fit 3 past and 1 new tokens/);
});

test('GroupQueryAttention refuses a sliding cache that is shorter than its window', async () => {
  const [row, past, one] = [filled('float32', [1, 1, 8]), filled('float32', [1, 1, 3, 8]), filled('int32', [1])];
  const attend = (window) =>
    run('GroupQueryAttention', [row, row, row, past, past, filled('int32', [1], 0), one], {
      num_heads: 1,
      kv_num_heads: 1,
      sliding_window_cache: 1,
      local_window_size: window,
    });
  assert.deepEqual((await attend(3)).y.data, row.data);
  await assert.rejects(attend(4), /the sliding cache's capacity is 3, but must be from 4/);
});

test('QMoE refuses inputs that do not fit its experts', async () => {
  const [logits, weights, scales] = [
    filled('float32', [1, 2]),
    filled('uint8', [2, 32, 16], 0x99),
    filled('float32', [2, 32]),
  ];
  const mix = (changes, attributes) =>
    run('QMoE', Object.assign([A, logits, weights, scales, null, weights, scales], changes), {
      normalize_routing_weights: 1,
      ...attributes,
    });
  assert.deepEqual([...(await mix({})).y.data], Array(32).fill(32 * 32));
  await assert.rejects(mix({}, { k: 3 }), /k is 3, but must be from 1 to 2/);
  await assert.rejects(
    mix({}, { expert_weight_bits: 8 }),
    /weight tensor has shape \[2,32,16\], but needs \[2,32,32\]/,
  );
  await assert.rejects(mix({ 0: filled('uint8', [1, 32]) }), /the input cannot be uint8/);
  await assert.rejects(mix({ 1: filled('float32', [2, 2]) }), /router_probs has shape \[2,2\]/);
  await assert.rejects(mix({ 3: filled('float32', [2, 32, 2]) }, { block_size: 32 }), /scales are for blocks of 16/);
});
