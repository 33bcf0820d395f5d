// Gradients of one-operator models, against central differences of the same model in float64. Together the
// cases reach every differentiable primitive, and each shape of the convolution's gradient kernels.
import * as dunlin from 'dunlin';
import { expectClose } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { openTrainer } from './curves.mjs';
import { countOf, shares } from './samples.mjs';

const STEP = 1e-6;
const PROBES = 12;
const domains = ['com.microsoft'];

const ints = (values, dims = [values.length]) => ({ type: 'int64', dims, data: BigInt64Array.from(values, BigInt) });

/** An operand is the shape of a weight, which lies between 0.1 and 0.9, or else a constant. */
const one = (op, operands, attributes) => ({ operands, nodes: (names) => [node(op, names, ['y'], attributes)] });

/** Each operator acts on its own weights, and the results are joined, so that one plan checks them all. */
const each = (ops, arity) => ({
  operands: ops.flatMap(() => [[3, 5], [5]].slice(0, arity)),
  nodes: (names) => [
    ...ops.map((op, i) => node(op, names.slice(arity * i, arity * (i + 1)), [op])),
    node('Concat', ops, ['y'], { axis: 0 }),
  ],
});

const picks = ints([2, 0, 2, 1, 3, 3], [2, 3]);
const scatter = (reduction) => one('ScatterElements', [[2, 4], picks, [2, 3]], { axis: 1, reduction });

// biome-ignore format: a line a case
export const DERIVATIVES = {
  arithmetic: each(['Add', 'Sub', 'Mul', 'Div', 'Pow', 'Min', 'Max'], 2),
  functions: each(['Neg', 'Abs', 'Sqrt', 'Exp', 'Log', 'Reciprocal', 'Sigmoid', 'Tanh', 'Erf', 'Softplus', 'Gelu', 'Elu'], 1),
  trigonometry: each(['Sin', 'Cos', 'Tan', 'Asin', 'Acos', 'Atan', 'Sinh', 'Cosh', 'Asinh', 'Atanh'], 1),
  Mod: one('Mod', [[3, 5], [5]], { fmod: 1 }),
  Where: one('Where', [{ type: 'bool', dims: [3], data: Uint8Array.of(1, 0, 1) }, [2, 3], [2, 1]]),
  Transpose: one('Transpose', [[2, 3, 4]], { perm: [1, 2, 0] }),
  Slice: one('Slice', [[7, 6], ints([5, 1]), ints([0, 6]), ints([0, 1]), ints([-2, 3])]),
  Expand: one('Expand', [[3, 1], ints([2, 3, 4])]),
  Pad: one('Pad', [[3, 4], ints([1, 2, 2, 1])], { mode: 'reflect' }),
  ReduceProd: one('ReduceProd', [[3, 4], ints([1])]),
  ReduceMax: one('ReduceMax', [[3, 4, 2], ints([0, 2])]),
  Softmax: one('Softmax', [[3, 5]]),
  LayerNormalization: one('LayerNormalization', [[3, 5], [5], [5]], { stash_type: 11 }),
  CumSum: one('CumSum', [[3, 5], ints([1], [])]),
  Gather: one('Gather', [[4, 3], picks]),
  'ScatterElements, adding': scatter('add'),
  'ScatterElements, multiplying': scatter('mul'),
  'ScatterElements, taking the largest': scatter('max'),
  'ScatterElements, replacing': one('ScatterElements', [[2, 4], ints([2, 0, 1, 3], [2, 2]), [2, 2]], { axis: 1 }),
  TopK: { operands: [[3, 6], ints([2])], nodes: (names) => [node('TopK', names, ['y', 'places'])] },
  MatMul: one('MatMul', [[2, 3, 5], [5, 6]]),
  'MatMul, batched': one('MatMul', [[2, 1, 3, 5], [3, 5, 2]]),
  'Conv, with odd channels': one('Conv', [[2, 3, 7, 6], [5, 3, 3, 2], [5]], { pads: [1, 0, 2, 1] }),
  'Conv, wide, over many pixels': one('Conv', [[2, 20, 19, 18], [36, 20, 3, 3]]),
  'Conv, from one channel': one('Conv', [[1, 1, 40, 41], [8, 1, 3, 3]]),
  'Conv, strided, dilated and grouped': one('Conv', [[1, 6, 9, 8], [4, 3, 2, 3]], { strides: [2, 1], dilations: [1, 2], group: 2 }),
  'Conv, depthwise': one('Conv', [[2, 8, 6, 6], [8, 1, 3, 3]], { group: 8, pads: [1, 1, 1, 1] }),
  'Conv, 1-D': one('Conv', [[2, 4, 11], [3, 4, 4]], { strides: [3] }),
  'Conv, 3-D': one('Conv', [[1, 2, 4, 5, 4], [3, 2, 2, 3, 2]]),
  'ConvTranspose, tiling': one('ConvTranspose', [[1, 8, 5, 4], [8, 4, 2, 2], [4]], { strides: [2, 2] }),
  'ConvTranspose, overlapping': one('ConvTranspose', [[2, 4, 3, 4], [4, 3, 3, 3]], { strides: [2, 1], pads: [1, 0, 0, 1], group: 2 }),
  'MaxPool, tiling': one('MaxPool', [[2, 3, 5, 6]], { kernel_shape: [2, 2], strides: [2, 2] }),
  'MaxPool, overlapping': one('MaxPool', [[1, 3, 6, 5]], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] }),
  AveragePool: one('AveragePool', [[1, 3, 6, 5]], { kernel_shape: [3, 2], strides: [2, 1], pads: [1, 0, 1, 1] }),
  LinearAttention: one('com.microsoft.LinearAttention', [[1, 3, 2], [1, 3, 2], [1, 3, 6], [1, 2, 2, 3], [1, 3, 2], [1, 3, 2]], { q_num_heads: 1, kv_num_heads: 2 }),
  MoE: one('com.microsoft.MoE', [[3, 4], [3, 5], [5, 6, 4], [5, 6], [5, 4, 3]], { k: 2, activation_type: 'swiglu', swiglu_fusion: 1, normalize_routing_weights: 1 }),
};

export async function checkDerivatives(t, { operands, nodes }, provider) {
  const names = operands.map((_, i) => `w${i}`);
  const [constants, weights, exact] = [{}, {}, {}];
  for (const [i, dims] of operands.entries()) {
    if (!Array.isArray(dims)) {
      constants[names[i]] = dims;
      continue;
    }
    const data = Float32Array.from(shares(countOf(dims), 7919 * (i + 1)), (share) => 0.1 + 0.8 * share);
    weights[names[i]] = { type: 'float32', dims, data };
    exact[names[i]] = new dunlin.Tensor('float64', Float64Array.from(data), dims);
  }
  const inputs = Object.fromEntries(Object.keys(exact).map((name) => [name, ['float64']]));
  const session = await dunlin.InferenceSession.create(
    model({ domains, inputs, outputs: { y: ['float64'] }, weights: constants, nodes: nodes(names) }),
  );
  t.after(() => session.release());

  // With a mask of unequal weights, the loss is a weighted mean of the output.
  const { dims } = (await session.run(exact)).y;
  const mask = new dunlin.Tensor('float32', shares(countOf(dims), 1), dims);
  const total = Math.max(
    mask.data.reduce((sum, share) => sum + share),
    1,
  );
  const lossAt = async (data, index, value) => {
    data[index] = value;
    return (await session.run(exact)).y.data.reduce((sum, y, i) => sum + y * mask.data[i], 0) / total;
  };
  const trainer = await openTrainer(
    t,
    model({ domains, outputs: { y: ['float32'] }, weights: { ...constants, ...weights }, nodes: nodes(names) }),
    { loss: 'output', trainable: Object.keys(weights), executionProviders: [provider] },
  );
  const gradients = await trainer.gradients({}, { mask });
  for (const [name, { data }] of Object.entries(exact)) {
    const spread = shares(PROBES - 2, 5).map((share) => Math.floor(share * data.length));
    const probes = data.length > PROBES ? [0, ...spread, data.length - 1] : [...data.keys()];
    const expected = [];
    for (const index of probes) {
      const value = data[index];
      expected.push(
        ((await lossAt(data, index, value + STEP)) - (await lossAt(data, index, value - STEP))) / (2 * STEP),
      );
      data[index] = value;
    }
    const actual = probes.map((index) => gradients[name].data[index]);
    expectClose(actual, expected, 1e-4);
  }
}
