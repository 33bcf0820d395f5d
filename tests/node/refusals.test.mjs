// What an operator does not support is refused when the model loads, unless a run may never reach it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, Tensor } from 'dunlin';
import { model, node } from '../support/onnx.mjs';

const [STRING, COMPLEX] = [8, 14];
const [inputs, outputs] = [{ x: ['float32', [1]] }, { y: ['float32'] }];
const open = (nodes, more) =>
  InferenceSession.create(model({ domains: ['com.microsoft'], inputs, outputs, nodes, ...more }));

/** An operator, and an attribute with a value that it does not take. */
const ATTRIBUTES = [
  ['AveragePool', 'auto_pad', 'SAME'],
  ['BitShift', 'direction', 'UP'],
  ['Cast', 'to', COMPLEX],
  ['Conv', 'kernel_shape', [1, 1, 1, 1]],
  ['DepthToSpace', 'mode', 'RDC'],
  ['EyeLike', 'dtype', STRING],
  ['Gelu', 'approximate', 'sigmoid'],
  ['GridSample', 'padding_mode', 'wrap'],
  ['LSTM', 'direction', 'sideways'],
  ['Pad', 'mode', 'symmetric'],
  ['QuantizeLinear', 'output_dtype', STRING],
  ['Resize', 'mode', 'lanczos'],
  ['Resize', 'nearest_mode', 'even'],
  ['RoiAlign', 'mode', 'min'],
  ['ScatterND', 'reduction', 'mean'],
  ['SoftmaxCrossEntropyLoss', 'reduction', 'max'],
  ['ai.onnx.ml.TreeEnsemble', 'post_transform', 5],
  ['com.microsoft.Attention', 'do_rotary', 1],
  ['com.microsoft.CausalConvWithState', 'ndim', 2],
  ['com.microsoft.CausalConvWithState', 'state_window', 2],
  ['com.microsoft.FusedConv', 'activation', 'Gelu'],
  ['com.microsoft.GatedDeltaNet', 'state_update_capacity', 4],
  ['com.microsoft.LinearAttention', 'state_window', 2],
  ['com.microsoft.MatMulNBits', 'bits', 3],
  ['com.microsoft.MoE', 'use_sparse_mixer', 1],
  ['com.microsoft.QMoE', 'expert_weight_bits', 3],
  ['com.microsoft.QMoE', 'quant_type', 'fp4'],
  ['com.microsoft.QMoE', 'weights_prepacked', 1],
  ['com.microsoft.RotaryEmbedding', 'is_packed_batching', 1],
];

test('an unsupported attribute is refused at create, by name', async () => {
  for (const [operator, name, value] of ATTRIBUTES) {
    const named = new RegExp(`node "y" \\(${operator.split('.').pop()}\\): .*\\b${name}\\b`);
    await assert.rejects(open([node(operator, ['x'], ['y'], { [name]: value })]), named);
  }
});

test('an unsupported input or output is refused at create, by name', async () => {
  const given = (index) => ['x', ...Array(index - 1).fill(''), 'x'];
  for (const [operator, names, results, name] of [
    ['GroupQueryAttention', given(16), ['y'], 'input query_seqlens'],
    ['GatedAdd', given(3), ['y'], 'input gate_weight'],
    ['GatedDeltaNet', given(3), ['y'], 'input cu_seqlens'],
    ['QMoE', given(15), ['y'], 'input fc1_global_scale'],
    ['GroupQueryAttention', ['x'], ['y', '', '', 'qk'], 'output output_qk'],
    ['MatMulNBits', given(4), ['y'], 'input g_idx'],
    ['MultiHeadAttention', given(9), ['y'], 'input cache_indirection'],
  ]) {
    await assert.rejects(
      open([node(`com.microsoft.${operator}`, names, results)]),
      new RegExp(`${name} is not supported`),
    );
  }
});

test('a declared rank above 10 is refused at create', async () => {
  const [negation, wide] = [[node('Neg', ['x'], ['y'])], (rank) => ['float32', Array(rank).fill(1)]];
  await assert.rejects(open(negation, { inputs: { x: wide(11) } }), /input "x" has 11 axes/);
  await assert.rejects(open(negation, { outputs: { y: wide(11) } }), /output "y" has 11 axes/);
  await (await open(negation, { inputs: { x: wide(10) } })).release();
});

const unsupported = (input, output) => node('Gelu', [input], [output], { approximate: 'sigmoid' });

test('the body of a Scan is checked at create', async () => {
  const body = { inputs: { a: ['float32'] }, outputs: { b: ['float32'] }, nodes: [unsupported('a', 'b')] };
  await assert.rejects(
    open([node('Scan', ['x'], ['y'], { body, num_scan_inputs: 1 })]),
    /\(Scan\).*\(Gelu\): approximate/,
  );
});

test('a branch is refused only when it is taken, and an unused constant never', async () => {
  const branch = (only) => ({ outputs: { z: ['float32'] }, nodes: [only] });
  const session = await open(
    [
      node('Constant', [], ['unused'], { value_int: 1 }),
      node('EyeLike', ['unused'], ['unread'], { dtype: STRING }),
      node('If', ['flag'], ['y'], {
        then_branch: branch(unsupported('x', 'z')),
        else_branch: branch(node('Neg', ['x'], ['z'])),
      }),
    ],
    { inputs: { ...inputs, flag: ['bool', []] } },
  );
  const run = (flag) => session.run({ x: new Tensor('float32', [2]), flag: new Tensor('bool', [flag], []) });
  assert.deepEqual([...(await run(false)).y.data], [-2]);
  await assert.rejects(run(true), /approximate is "sigmoid"/);
  await session.release();
});

test('write_indices of another type are refused whether or not the sequences start together', async () => {
  const session = await open([node('TensorScatter', ['past', 'rows', 'starts'], ['y'])], {
    opset: 24,
    inputs: { past: ['float32', [2, 2, 1]], rows: ['float32', [2, 1, 1]], starts: ['int8', [2]] },
  });
  const past = new Tensor('float32', [1, 2, 3, 4], [2, 2, 1]);
  const rows = new Tensor('float32', [5, 6], [2, 1, 1]);
  for (const second of [0, 1]) {
    const starts = new Tensor('int8', [0, second]);
    await assert.rejects(session.run({ past, rows, starts }), /write_indices is int8, not int32 or int64/);
  }
  await session.release();
});
