// Operators at sizes that real models have. Each entry takes a factor `s`, by which it multiplies its work, and gives
// [inputs, attributes, output types]. Its name starts with the operator's. One that gives a graph is several nodes.
import { node } from '../../tests/support/onnx.mjs';
import {
  below,
  between,
  bools,
  boxes,
  floats,
  ints,
  positive,
  random,
  reals,
  scalar,
  tensor,
  w,
  weight,
} from './draw.mjs';

const each = (names, entry) => Object.fromEntries(names.split(' ').map((name) => [name, entry]));
const variants = (label, names, entry) =>
  Object.fromEntries(names.split(' ').map((name) => [`${name}, ${label}`, entry]));

const image = (s) => [s, 64, 56, 56];
const tokens = (s) => [1, 197 * s, 768];
const all = (size, count) => Array(count).fill(size);
const [BOOL, INT64] = [['bool'], ['int64']];

// biome-ignore format: an entry a line
const MAPS = {
  ...each('Abs Neg Relu LeakyRelu Elu Selu Celu Gelu Mish Sigmoid HardSigmoid HardSwish Softplus Softsign Tanh Erf Exp ' +
    'Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh Floor Ceil Round Sign Shrink ThresholdedRelu Identity',
    (s) => [[reals(...image(s))]]),
  ...each('Log Sqrt Reciprocal', (s) => [[positive(...image(s))]]),
  Acosh: (s) => [[between(1, 9, ...image(s))]],
  ...each('IsNaN IsInf', (s) => [[reals(...image(s))], {}, BOOL]),
  ...each('Add Sub Mul Div Min Max Sum Mean Pow', (s) => [[positive(...image(s)), positive(...image(s))]]),
  ...variants('by channel', 'Add Mul PRelu', (s) => [[reals(...image(s)), w(64, 1, 1)]]),
  'Mul, by three channels last': (s) => [[reals(s, 224, 224, 3), w(3)]],
  'Pow, squares': (s) => [[reals(...image(s)), scalar('float32', 2)]],
  'Pow, gamma': (s) => [[positive(...image(s)), scalar('float32', 2.2)]],
  Mod: (s) => [[below('int64', 1e6, 1e5 * s), scalar('int64', 97)], {}, INT64],
  'Mod, of reals': (s) => [[between(0, 99, 1e5 * s), scalar('float32', 6.25)], { fmod: 1 }],
  ...variants('int64', 'Add Mul Div', (s) => [[below('int64', 1e6, 1e5 * s), scalar('int64', 97)], {}, INT64]),
  'Div, int32': (s) => [[below('int32', 1e6, 1e5 * s), scalar('int32', 97)], {}, ['int32']],
  'Add, float64': (s) => [all(below('float64', 99, 1e5 * s), 2), {}, ['float64']],
  ...each('Equal Less Greater LessOrEqual GreaterOrEqual', (s) => [[reals(...image(s)), reals(...image(s))], {}, BOOL]),
  'Equal, int64': (s) => [[below('int64', 9, 1e5 * s), scalar('int64', 0)], {}, BOOL],
  ...each('And Or Xor', (s) => [[bools(0.5, ...image(s)), bools(0.5, ...image(s))], {}, BOOL]),
  Not: (s) => [[bools(0.5, ...image(s))], {}, BOOL],
  ...each('BitwiseAnd BitwiseOr BitwiseXor', (s) => [all(below('int32', 1e9, 1e5 * s), 2), {}, ['int32']]),
  BitwiseNot: (s) => [[below('int32', 1e9, 1e5 * s)], {}, ['int32']],
  BitShift: (s) => [[below('uint8', 256, 1e5 * s), scalar('uint8', 4)], { direction: 'RIGHT' }, ['uint8']],
  Where: (s) => [[bools(0.5, ...image(s)), reals(...image(s)), scalar('float32', 0)]],
  Clip: (s) => [[reals(...image(s)), scalar('float32', 0), scalar('float32', 0.5)]],
  'Cast, from bytes': (s) => [[below('uint8', 256, s, 3, 224, 224)], { to: 1 }],
  'Cast, from int64': (s) => [[below('int64', 256, 1e5 * s)], { to: 1 }],
  'Cast, to int64': (s) => [[between(0, 99, 1e5 * s)], { to: 7 }, INT64],
  QuantizeLinear: (s) => [[reals(...image(s)), scalar('float32', 0.01), scalar('uint8', 128)], {}, ['uint8']],
  DequantizeLinear: (s) => [[below('uint8', 256, ...image(s)), scalar('float32', 0.01), scalar('uint8', 128)]],
  DynamicQuantizeLinear: (s) => [[reals(...tokens(s))], {}, ['uint8', 'float32', 'uint8']],
};

// biome-ignore format: an entry a line
const REDUCTIONS = {
  ...each('ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp',
    (s) => [[positive(...tokens(s)), ints(2)]]),
  ReduceProd: (s) => [[between(0.99, 1.01, ...tokens(s)), ints(2)]],
  ...variants('over channels', 'ReduceMean ReduceMax', (s) => [[reals(...image(s)), ints(1)]]),
  ...variants('short rows', 'ReduceSum ReduceMax', (s) => [[reals(5e4 * s, 4), ints(1)]]),
  'ReduceSum, int64': (s) => [[below('int64', 2, 32 * s, 4096), ints(1)], {}, INT64],
  ...each('ArgMax ArgMin', (s) => [[reals(8 * s, 32000)], { axis: 1 }, INT64]),
  'ArgMax, over classes': (s) => [[reals(s, 21, 128, 128)], { axis: 1 }, INT64],
  ...each('Softmax LogSoftmax Hardmax', (s) => [[reals(12 * s, 197, 197)]]),
  'Softmax, over classes': (s) => [[reals(s, 21, 128, 128)], { axis: 1 }],
  'Softmax, short rows': (s) => [[reals(5e4 * s, 2)]],
  CumSum: (s) => [[reals(64 * s, 2048), scalar('int64', 1)]],
  'CumSum, down columns': (s) => [[reals(256 * s, 512), scalar('int64', 0)]],
  LayerNormalization: (s) => [[reals(...tokens(s)), w(768), w(768)]],
  InstanceNormalization: (s) => [[reals(...image(s)), w(64), w(64)]],
  GroupNormalization: (s) => [[reals(...image(s)), w(64), w(64)], { num_groups: 8 }],
  BatchNormalization: (s) => [[reals(...image(s)), w(64), w(64), w(64), weight(positive(64))]],
  MeanVarianceNormalization: (s) => [[reals(...image(s))]],
  LpNormalization: (s) => [[reals(...tokens(s))]],
  LRN: (s) => [[reals(...image(s))], { size: 5 }],
};

const pool = (input, size, stride, pad) => (s) => {
  const [kernel_shape, strides] = [size, stride].map((value) => all(value, input.length - 1));
  return [[reals(s, ...input)], { kernel_shape, strides, pads: all(pad, 2 * strides.length) }];
};

const convolve =
  (input, filters, attributes = {}) =>
  (s) => [[reals(s, ...input), w(...filters)], attributes];

// biome-ignore format: an entry a line
const WINDOWS = {
  ...each('MaxPool AveragePool LpPool', pool([64, 112, 112], 3, 2, 1)),
  ...variants('13x13', 'MaxPool AveragePool', pool([256, 20, 20], 13, 1, 6)),
  ...variants('31x31 on one channel', 'MaxPool AveragePool', pool([1, 256, 256], 31, 1, 15)),
  ...variants('3x3 on one channel', 'MaxPool AveragePool', pool([1, 512, 512], 3, 1, 1)),
  ...variants('the whole image', 'MaxPool AveragePool', pool([32, 96, 96], 96, 1, 0)),
  ...variants('pyramid', 'MaxPool AveragePool', pool([128, 60, 60], 20, 20, 0)),
  ...variants('1-D', 'MaxPool AveragePool', pool([4, 48000], 400, 160, 0)),
  'MaxPool, 3-D': pool([16, 32, 32, 32], 2, 2, 0),
  'MaxPool, with indices': (s) => [...pool([64, 56, 56], 2, 2, 0)(s), ['float32', 'int64']],
  ...each('GlobalAveragePool GlobalMaxPool', (s) => [[reals(s, 2048, 7, 7)]]),
  Conv: convolve([64, 56, 56], [64, 64, 3, 3], { pads: all(1, 4) }),
  'Conv, 1x1': convolve([256, 28, 28], [64, 256, 1, 1]),
  'Conv, stem': convolve([3, 224, 224], [64, 3, 7, 7], { pads: all(3, 4), strides: [2, 2] }),
  'Conv, patches': convolve([3, 224, 224], [192, 3, 16, 16], { strides: [16, 16] }),
  'Conv, dilated': convolve([64, 33, 33], [64, 64, 3, 3], { pads: all(6, 4), dilations: [6, 6] }),
  'Conv, depthwise': convolve([96, 56, 56], [96, 1, 3, 3], { pads: all(1, 4), group: 96 }),
  'Conv, depthwise 7x7': convolve([96, 56, 56], [96, 1, 7, 7], { pads: all(3, 4), group: 96 }),
  'Conv, depthwise 1-D': convolve([256, 500], [256, 1, 31], { pads: [15, 15], group: 256 }),
  'Conv, channel multiplier': convolve([32, 56, 56], [64, 1, 3, 3], { pads: all(1, 4), group: 32 }),
  'Conv, four channels a group': convolve([128, 28, 28], [128, 4, 3, 3], { pads: all(1, 4), group: 32 }),
  'Conv, blur of one channel': convolve([1, 256, 256], [1, 1, 11, 11], { pads: all(5, 4) }),
  'Conv, blur of three channels': convolve([3, 256, 256], [3, 1, 5, 5], { pads: all(2, 4), group: 3 }),
  'Conv, to one channel': convolve([32, 128, 128], [1, 32, 3, 3], { pads: all(1, 4) }),
  'Conv, to three channels': convolve([32, 128, 128], [3, 32, 3, 3], { pads: all(1, 4) }),
  'Conv, 1-D filter': convolve([1, 48000], [1, 1, 101]),
  'Conv, 1-D waveform': convolve([1, 16000], [512, 1, 10], { strides: [5] }),
  'Conv, 1-D': convolve([128, 1000], [128, 128, 7], { pads: [3, 3] }),
  'Conv, 3-D': convolve([32, 16, 16, 16], [32, 32, 3, 3, 3], { pads: all(1, 6) }),
  'Conv, 3-D of five channels': convolve([5, 32, 32, 32], [5, 5, 3, 3, 3], { pads: all(2, 6), dilations: all(2, 3) }),
  ConvTranspose: convolve([64, 28, 28], [64, 32, 4, 4], { pads: all(1, 4), strides: [2, 2] }),
  'ConvTranspose, kernel equal to stride': convolve([64, 28, 28], [64, 32, 2, 2], { strides: [2, 2] }),
  'ConvTranspose, from patches': convolve([192, 14, 14], [192, 3, 16, 16], { strides: [16, 16] }),
  'ConvTranspose, FCN': convolve([21, 8, 8], [21, 21, 64, 64], { strides: [32, 32] }),
  'ConvTranspose, depthwise': convolve([21, 32, 32], [21, 1, 16, 16], { strides: [8, 8], group: 21 }),
  'ConvTranspose, inverse STFT': convolve([1026, 60], [1026, 1, 1024], { strides: [256] }),
  'ConvTranspose, vocoder': convolve([256, 200], [256, 128, 16], { strides: [8], pads: [4, 4] }),
  'ConvTranspose, 3-D': convolve([32, 16, 16, 16], [32, 16, 2, 2, 2], { strides: all(2, 3) }),
  ConvInteger: (s) => [[below('uint8', 256, s, 64, 28, 28), weight(below('uint8', 128, 64, 64, 3, 3))], {}, ['int32']],
  Col2Im: (s) => [[reals(s, 16 * 9, 62 * 62), ints(64, 64), ints(3, 3)]],
};

const recurrent = (gates) => (s) => {
  const small = (...dims) => weight(between(-0.1, 0.1, ...dims));
  return [[reals(100 * s, 1, 128), small(1, gates * 128, 128), small(1, gates * 128, 128)], { hidden_size: 128 }];
};

// biome-ignore format: an entry a line
const PRODUCTS = {
  MatMul: (s) => [[reals(...tokens(s)), w(768, 256)]],
  'MatMul, one row': (s) => [[reals(1, 1024), w(1024, 1024 * s)]],
  'MatMul, one column': (s) => [[reals(1000 * s, 384), reals(384, 1)]],
  'MatMul, heads': (s) => [[reals(12 * s, 197, 64), reals(12 * s, 64, 197)]],
  'MatMul, many 3x3': (s) => [[reals(1e4 * s, 3, 3), reals(1e4 * s, 3, 3)]],
  'MatMul, int32': (s) => [[below('int32', 99, 128 * s, 128), below('int32', 99, 128, 128)], {}, ['int32']],
  'MatMul, int64': (s) => [[below('int64', 99, 128 * s, 128), below('int64', 99, 128, 128)], {}, INT64],
  'MatMul, float64': (s) => [[below('float64', 99, 128 * s, 128), below('float64', 99, 128, 128)], {}, ['float64']],
  MatMulInteger: (s) => [[below('uint8', 256, 128 * s, 768), weight(below('int8', 64, 768, 768))], {}, ['int32']],
  Gemm: (s) => [[reals(32 * s, 512), w(1000, 512), w(1000)], { transB: 1 }],
  Einsum: (s) => [[reals(s, 100, 256), reals(s, 256, 32, 32)], { equation: 'bqc,bchw->bqhw' }],
  Det: (s) => [[reals(1e4 * s, 3, 3)]],
  LSTM: recurrent(4),
  GRU: recurrent(3),
  RNN: recurrent(1),
  DFT: (s) => [[reals(200 * s, 512, 1)], { onesided: 1 }],
  'DFT, 400': (s) => [[reals(200 * s, 400, 1)], { onesided: 1 }],
  STFT: (s) => [[reals(1, 16000 * s, 1), scalar('int64', 160), w(512)]],
};

const resize = (input, factor, attributes) => (s) => [
  [reals(s, ...input), null, floats(1, 1, ...all(factor, input.length - 1))],
  attributes,
];
const shuffled = (count) => tensor('int64', [count, 1], (i) => (i * 7919) % count);

// biome-ignore format: an entry a line
const MOVEMENT = {
  Transpose: (s) => [[reals(...image(s))], { perm: [0, 2, 3, 1] }],
  'Transpose, heads': (s) => [[reals(s, 197, 12, 64)], { perm: [0, 2, 1, 3] }],
  'Transpose, a picture': (s) => [[below('uint8', 256, s, 480, 640, 3)], { perm: [0, 3, 1, 2] }, ['uint8']],
  Concat: (s) => [all(reals(...image(s)), 2), { axis: 1 }],
  'Concat, columns': (s) => [all(reals(25e3 * s, 1), 4), { axis: 1 }],
  Split: (s) => [[reals(...tokens(s))], { axis: 2, num_outputs: 3 }, all('float32', 3)],
  Slice: (s) => [[reals(...image(s)), ints(0, 0), ints(56, 56), ints(2, 3), ints(2, 2)]],
  Reshape: (s) => [[reals(...image(s)), ints(-1, 56)]],
  Expand: (s) => [[reals(s, 1, 1, 512), ints(1, 1, 512, 512)]],
  Tile: (s) => [[reals(s, 16, 32, 32), ints(1, 4, 2, 2)]],
  Pad: (s) => [[reals(...image(s)), ints(0, 0, 1, 1, 0, 0, 1, 1)]],
  'Pad, reflect': (s) => [[reals(...image(s)), ints(0, 0, 3, 3, 0, 0, 3, 3)], { mode: 'reflect' }],
  DepthToSpace: (s) => [[reals(...image(s))], { blocksize: 2, mode: 'CRD' }],
  SpaceToDepth: (s) => [[reals(...image(s))], { blocksize: 2 }],
  Trilu: (s) => [[reals(s, 512, 512)]],
  ReverseSequence: (s) => [[reals(100, 8 * s, 256), below('int64', 100, 8 * s)]],
  Gather: (s) => [[w(30000, 384), below('int64', 30000, 512 * s)]],
  'Gather, elements': (s) => [[reals(64 * s, 4096), below('int64', 4096, 2048)], { axis: 1 }],
  GatherElements: (s) => [[reals(64 * s, 2048), below('int64', 2048, 64 * s, 2048)], { axis: 1 }],
  GatherND: (s) => [[reals(256, 256, 4), below('int64', 256, 2e4 * s, 2)]],
  ScatterElements: (s) => [[reals(64 * s, 2048), below('int64', 2048, 64 * s, 1024), reals(64 * s, 1024)], { axis: 1 }],
  'ScatterElements, add': (s) => [[reals(2000, 64), below('int64', 2000, 2000 * s, 64), reals(2000 * s, 64)], { reduction: 'add' }],
  ScatterND: (s) => [[reals(2000 * s, 128), shuffled(1000 * s), reals(1000 * s, 128)]],
  'ScatterND, points': (s) => [[reals(256, 256), below('int64', 256, 5e4 * s, 2), reals(5e4 * s)], { reduction: 'add' }],
  OneHot: (s) => [[below('int64', 1000, 256 * s), scalar('int64', 1000), floats(0, 1)]],
  'Resize, nearest': resize([64, 40, 40], 2, {}),
  'Resize, linear': resize([21, 64, 64], 4, { mode: 'linear' }),
  'Resize, cubic': resize([3, 128, 128], 2, { mode: 'cubic' }),
  'Resize, trilinear': resize([8, 16, 16, 16], 2, { mode: 'linear' }),
  'Resize, antialiased': resize([3, 512, 512], 0.25, { mode: 'linear', antialias: 1 }),
  GridSample: (s) => [[reals(s, 32, 64, 64), reals(s, 64, 64, 2)]],
  'GridSample, a picture': (s) => [[reals(s, 3, 256, 256), reals(s, 256, 256, 2)]],
  AffineGrid: (s) => [[reals(s, 2, 3), ints(s, 3, 256, 256)]],
};

const regions = (size, sampling_ratio) => (s) => [
  [reals(1, 64, 100, 100), boxes(100 * s, 100, size), below('int64', 1, 100 * s)],
  { output_height: 7, output_width: 7, sampling_ratio },
];

const detections = (classes, score, limit, threshold) => (s) => {
  const corners = boxes(8400, 640, () => 20 + 200 * random());
  const batch = tensor('float32', [s, 8400, 4], (i) => corners.data[i % corners.data.length]);
  const scores = tensor('float32', [s, classes, 8400], (i) => score(Math.floor(i / 8400) % classes));
  return [[batch, scores, ints(limit), floats(0.5), floats(threshold)], {}, INT64];
};

// biome-ignore format: an entry a line
const SELECTION = {
  TopK: (s) => [[reals(s, 50000), ints(50)], {}, ['float32', 'int64']],
  'TopK, many rows': (s) => [[reals(4000 * s, 64), ints(2)], {}, ['float32', 'int64']],
  'TopK, a whole sort': (s) => [[reals(s, 20000), ints(20000)], {}, ['float32', 'int64']],
  NonZero: (s) => [[bools(0.05, 512 * s, 512)], {}, INT64],
  Compress: (s) => [[reals(8400 * s, 6), bools(0.3, 8400 * s)], { axis: 0 }],
  Unique: (s) => [[below('int64', 1000, 2e4 * s)], {}, INT64],
  RoiAlign: regions(() => 5 + 30 * random(), 2),
  'RoiAlign, one large region': regions((i) => (i ? 4 + 3 * random() : 99), 0),
  'NonMaxSuppression, one busy class': detections(80, (number) => random() * (number ? 0.2501 : 0.35), 300, 0.25),
  'NonMaxSuppression, no limit': detections(1, random, 2 ** 31, 0.5),
};

const graph = (inputs, outputs, nodes, weights = {}) => ({ inputs, outputs, nodes, weights });
const Y = { y: ['float32'] };

const GRAPHS = {
  'OneHot, into MatMul': (s) =>
    graph(
      { x: below('int64', 2000, 256 * s) },
      Y,
      [node('OneHot', ['x', 'depth', 'values'], ['hot']), node('MatMul', ['hot', 'table'], ['y'])],
      { depth: scalar('int64', 2000), values: floats(0, 1), table: w(2000, 64) },
    ),
  'Loop, over a list': (s) => {
    const body = {
      inputs: { i: ['int64', []], on: ['bool', []], list: [{ sequence: 'float32' }] },
      outputs: { again: ['bool', []], longer: [{ sequence: 'float32' }] },
      nodes: [
        node('Identity', ['on'], ['again']),
        node('SequenceAt', ['rows', 'i'], ['row']),
        node('Tanh', ['row'], ['item']),
        node('SequenceInsert', ['list', 'item'], ['longer']),
      ],
    };
    const nodes = [
      node('SplitToSequence', ['x'], ['rows']),
      node('SequenceEmpty', [], ['empty']),
      node('SequenceLength', ['rows'], ['count']),
      node('Loop', ['count', '', 'empty'], ['all'], { body }),
      node('ConcatFromSequence', ['all'], ['y'], { axis: 0 }),
    ];
    return graph({ x: reals(50 * s, 256) }, Y, nodes);
  },
};

export const CATALOGUE = { ...MAPS, ...REDUCTIONS, ...WINDOWS, ...PRODUCTS, ...MOVEMENT, ...SELECTION, ...GRAPHS };
