// Seeded random networks of the layers that tiles must pass through, in one to three dimensions.
import { model, node } from '../support/onnx.mjs';

const product = (sizes) => sizes.reduce((count, size) => count * size, 1);

/** Builds a graph on values `{ name, channels, sizes }`. */
class Builder {
  nodes = [];
  weights = {};
  layers = [];

  constructor(seed) {
    this.state = Math.imul(seed + 1, 0x9e3779b9);
  }

  /** From 0 up to 1. */
  random() {
    this.state = (this.state + 0x9e3779b9) | 0;
    const mixed = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad);
    const again = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((again ^ (again >>> 15)) >>> 0) / 2 ** 32;
  }

  between = (least, most) => least + Math.floor(this.random() * (most - least + 1));
  pick = (...choices) => choices[this.between(0, choices.length - 1)];
  noise = (dims, scale = 1) => Float32Array.from({ length: product(dims) }, () => (2 * this.random() - 1) * scale);

  constant(type, dims, data) {
    const name = `w${Object.keys(this.weights).length}`;
    this.weights[name] = { type, dims, data };
    return name;
  }

  reals = (dims, scale) => this.constant('float32', dims, this.noise(dims, scale));
  integers = (list) => this.constant('int64', [list.length], BigInt64Array.from(list, BigInt));

  /** A node whose first input is x, and whose result is like x but for `changes`. */
  add(op, x, others = [], attributes = {}, changes = {}) {
    const name = `${op}${this.nodes.length}`;
    this.nodes.push(node(op, [x.name, ...others], [name], attributes));
    return { ...x, ...changes, name };
  }
}

const spatialAxes = (x) => x.sizes.map((_, axis) => axis + 2);
const each = (x, choose) => x.sizes.map(choose);

function window(b, x, longestStride) {
  const size = each(x, (length) => (length < 8 ? 1 : b.pick(1, 2, 3, 3)));
  const dilations = each(x, (length) => (length < 16 ? 1 : b.pick(1, 1, 2, 3)));
  const strides = each(x, (length) => (length < 12 ? 1 : b.between(1, longestStride)));
  const pads = [0, 1].flatMap(() => size.map((taps) => b.between(0, taps - 1)));
  const spare = (axis) => pads[axis] + pads[axis + size.length] - (size[axis] - 1) * dilations[axis] - 1;
  return { attributes: { kernel_shape: size, dilations, strides, pads }, size, strides, spare };
}

function convolve(b, x, channels, attributes, sizes, op = 'Conv') {
  const { kernel_shape: taps, group = 1 } = attributes;
  const filters = op === 'Conv' ? [channels, x.channels / group] : [x.channels, channels];
  const weights = b.reals([...filters, ...taps], Math.sqrt((3 * group) / x.channels / product(taps)));
  const y = b.add(op, x, [weights, b.reals([channels], 0.5)], attributes, { channels, sizes });
  return b.add(b.pick('Relu', 'LeakyRelu', 'Tanh', 'Identity'), y);
}

const samePadded = (b, x, channels = x.channels, group = 1) =>
  convolve(b, x, channels, { kernel_shape: each(x, () => 3), pads: each(x, () => [1, 1]).flat(), group }, x.sizes);
const pointwise = (b, x, channels) => convolve(b, x, channels, { kernel_shape: each(x, () => 1) }, x.sizes);

function resize(b, x, sizes) {
  const attributes = {
    mode: b.pick('nearest', 'linear', x.sizes.length > 2 ? 'linear' : 'cubic'),
    coordinate_transformation_mode: b.pick('half_pixel', 'align_corners', 'asymmetric'),
    axes: spatialAxes(x),
  };
  return b.add('Resize', x, ['', '', b.integers(sizes)], attributes, { sizes });
}

/** A negative amount crops. */
function pad(b, x, before, after, mode = 'constant') {
  const sizes = each(x, (length, axis) => length + before[axis] + after[axis]);
  const inputs = [b.integers([...before, ...after]), b.reals([]), b.integers(spatialAxes(x))];
  return b.add('Pad', x, inputs, { mode }, { sizes });
}

const reshape = (b, x, dims) => b.add('Reshape', x, [b.integers(dims)]);
const scaleAndShift = (b, count) => [b.reals([count]), b.reals([count])];

const LAYERS = {
  convolution(b, x) {
    const { attributes, strides, spare } = window(b, x, b.pick(1, 1, 3));
    const sizes = each(x, (length, axis) => Math.floor((length + spare(axis)) / strides[axis]) + 1);
    return convolve(b, x, b.pick(4, 8), attributes, sizes);
  },
  wide: (b, x) => pointwise(b, samePadded(b, pointwise(b, x, 16)), 4),
  depthwise: (b, x) => samePadded(b, x, x.channels, x.channels),
  pool(b, x) {
    const { attributes, strides, spare } = window(b, x, 2);
    const sizes = each(x, (length, axis) => Math.floor((length + spare(axis)) / strides[axis]) + 1);
    const [op, more] = b.pick(['MaxPool', {}], ['AveragePool', { count_include_pad: b.between(0, 1) }]);
    return b.add(op, x, [], { ...attributes, ...more }, { sizes });
  },
  transposed(b, x) {
    const { attributes, strides, spare } = window(b, x, b.hasRoom(x) ? 3 : 1);
    const sizes = each(x, (length, axis) => (length - 1) * strides[axis] - spare(axis));
    return convolve(b, x, 4, attributes, sizes, 'ConvTranspose');
  },
  resize(b, x) {
    const scale = b.hasRoom(x) ? b.pick(2, 2, 1.37) : b.pick(0.5, 0.71);
    return resize(
      b,
      x,
      each(x, (length) => Math.ceil(length * scale)),
    );
  },
  pad(b, x) {
    const amounts = () => each(x, (length) => Math.min(b.between(0, 3), length - 1));
    return pad(b, x, amounts(), amounts(), b.pick('constant', 'reflect', 'edge'));
  },
  crop(b, x) {
    const axis = b.between(0, x.sizes.length - 1);
    if (x.sizes[axis] < 10) return x;
    const [first, end, step] = [b.between(1, 2), x.sizes[axis] - b.between(0, 2), b.pick(1, 1, 2, -1)];
    const bounds = step > 0 ? [first, end] : [end - 1, first - 1];
    const sizes = x.sizes.with(axis, Math.ceil((end - first) / Math.abs(step)));
    const inputs = [...bounds, axis + 2, step].map((number) => b.integers([number]));
    return b.add('Slice', x, inputs, {}, { sizes });
  },
  residual: (b, x) => b.add('Add', x, [samePadded(b, samePadded(b, x)).name]),
  /** Down, another layer, up again, and the two joined. */
  skip(b, x) {
    if (Math.min(...x.sizes) < 8) return x;
    const twos = each(x, () => 2);
    const halving = { kernel_shape: twos, strides: twos };
    let y = addLayer(b, b.add('MaxPool', x, [], halving, { sizes: each(x, (length) => length >> 1) }));
    const doubled = each(y, (length) => 2 * length);
    const missing = each(x, (length, axis) => length - doubled[axis]);
    if (b.pick(true, false) && missing.every((count) => Math.abs(count) < 7)) {
      y = convolve(b, y, 4, halving, doubled, 'ConvTranspose');
      y = pad(
        b,
        y,
        missing.map((count) => count >> 1),
        missing.map((count) => count - (count >> 1)),
      );
    } else {
      y = resize(b, y, x.sizes);
    }
    return samePadded(b, b.add('Concat', x, [y.name], { axis: 1 }, { channels: x.channels + y.channels }), 4);
  },
  /** A pixel shuffle along the last axis. */
  shuffle(b, x) {
    const [channels, sizes] = [4, x.sizes.with(-1, 2 * x.sizes.at(-1))];
    if (!b.hasRoom(x)) return x;
    const split = reshape(b, pointwise(b, x, 8), [0, channels, 2, ...x.sizes]);
    const moved = b.add('Transpose', split, [], { perm: [0, 1, ...spatialAxes(x).map((axis) => axis + 1), 2] });
    return { ...reshape(b, moved, [0, channels, ...sizes]), channels, sizes };
  },
  instanceNorm: (b, x) => b.add('InstanceNormalization', x, scaleAndShift(b, x.channels)),
  groupNorm: (b, x) => b.add('GroupNormalization', x, scaleAndShift(b, x.channels), { num_groups: 2 }),
  /** As PyTorch exports it. */
  flatGroupNorm(b, x) {
    const normed = b.add('InstanceNormalization', reshape(b, x, [0, 2, -1]), scaleAndShift(b, 2));
    return b.add('Elu', reshape(b, normed, [0, x.channels, ...x.sizes]));
  },
  squeezeAndExcite(b, x) {
    const pooled = b.add(b.pick('GlobalAveragePool', 'GlobalMaxPool'), x, [], {}, { sizes: each(x, () => 1) });
    return b.add('Mul', x, [b.add('Sigmoid', pointwise(b, pooled, x.channels)).name]);
  },
  channelSoftmax: (b, x) => b.add('Softmax', x, [], { axis: 1 }),
};

function addLayer(b, x) {
  const name = b.pick(...Object.keys(LAYERS), 'convolution', 'skip', 'skip');
  b.layers.push(name);
  return LAYERS[name](b, x);
}

/** `pixels` is about how many an input has. */
export function randomNetwork(seed, pixels) {
  const b = new Builder(seed);
  const [rank, batch] = [1 + (seed % 3), b.pick(1, 1, 3)];
  const side = (pixels / batch) ** (1 / rank);
  const sizes = Array.from({ length: rank }, () => Math.round(side * (0.7 + 0.6 * b.random())) | 1);
  b.hasRoom = (x) => batch * product(x.sizes) <= pixels;
  let x = samePadded(b, { name: 'x', channels: 2, sizes }, 8);
  for (let count = b.between(3, 5); count; count--) x = addLayer(b, x);
  const outputs = b.pick([x], [x], [x, pointwise(b, x, 2)]);
  const dims = [batch, 2, ...sizes];
  return {
    title: `seed ${seed}: [${dims}] through ${b.layers.join(', ')}`,
    feeds: { x: { type: 'float32', dims, data: b.noise(dims) } },
    bytes: model({
      inputs: { x: ['float32'] },
      outputs: Object.fromEntries(outputs.map(({ name }) => [name, ['float32']])),
      weights: b.weights,
      nodes: b.nodes,
    }),
  };
}
