// Models for the tests of the `dunlin` command.
import { model, node, withMetadata } from '../support/onnx.mjs';

const waves = (...dims) => ({
  type: 'float32',
  dims,
  data: Float32Array.from({ length: dims.reduce((a, b) => a * b) }, (_, i) => Math.sin(i * i)),
});
const integers = (...values) => ({ type: 'int64', dims: [values.length], data: BigInt64Array.from(values, BigInt) });

/**
 * Two layers, with something of each kind to fold or drop. Under int4 the second, with its short channels, takes
 * int8. `mask` is large but no weight, and would not survive shrinking.
 */
export const layers = (opset = 17) =>
  model({
    opset,
    inputs: { x: ['float32', ['batch', 8, 8]] },
    outputs: { y: ['float32', ['batch', 64]], masked: ['float32', [32, 32]] },
    weights: {
      first: waves(16, 64),
      second: waves(16, 64),
      unused: waves(32, 32),
      mask: waves(32, 32),
      zero: integers(0),
      rest: integers(-1),
    },
    nodes: [
      node('Shape', ['x'], ['shape']),
      node('Gather', ['shape', 'zero'], ['rows']),
      node('Concat', ['rows', 'rest'], ['flat shape'], { axis: 0 }),
      node('Reshape', ['x', 'flat shape'], ['flat']),
      node('Transpose', ['first'], ['turned']),
      node('MatMul', ['flat', 'turned'], ['hidden']),
      node('MatMul', ['hidden', 'second'], ['y']),
      node('Neg', ['mask'], ['masked']),
      node('Add', ['unused', 'unused'], ['never read']),
    ],
  });

/** A classifier whose three scores are the means of its input's channels. */
export const colours = (channelsLast = false, side = 8) =>
  model({
    opset: 17,
    inputs: { '<i>picture</i>': ['float32', channelsLast ? [1, side, side, 3] : [1, 3, side, side]] },
    outputs: { means: ['float32', [1, 3]] },
    nodes: [node('ReduceMean', ['<i>picture</i>'], ['means'], { axes: channelsLast ? [1, 2] : [2, 3], keepdims: 0 })],
  });

/** Gives back its input, of any shape. */
export const echo = (type) =>
  model({ inputs: { x: [type] }, outputs: { 'a/b': [type] }, nodes: [node('Identity', ['x'], ['a/b'])] });

/** A .npy file, as NumPy's documentation lays it out. */
export function npy(descr, shape, data, order = 'False') {
  const header = `{'descr': '${descr}', 'fortran_order': ${order}, 'shape': ${shape}, }`.padEnd(117);
  return Buffer.concat([Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header}\n`, 'latin1'), new Uint8Array(data.buffer)]);
}

export const withSegmentation = (bytes, segmentation) =>
  withMetadata(bytes, 'dunlin.segment', JSON.stringify(segmentation));

/**
 * A segmenter whose logit is above 0 where its one channel is above a half. Its pool and Resize need an even size, as a
 * U-Net does, and add nothing.
 */
export const brightness = (shape = [1, 1, 'height', 'width']) =>
  model({
    opset: 17,
    inputs: { image: ['float32', shape] },
    outputs: { logits: ['float32'] },
    weights: {
      half: { type: 'float32', dims: [], data: Float32Array.of(0.5) },
      twice: { type: 'float32', dims: [4], data: Float32Array.of(1, 1, 2, 2) },
    },
    nodes: [
      node('MaxPool', ['image'], ['small'], { kernel_shape: [2, 2], strides: [2, 2] }),
      node('Resize', ['small', '', 'twice'], ['peaks']),
      node('Min', ['image', 'peaks'], ['same']),
      node('Sub', ['same', 'half'], ['logits']),
    ],
  });

/** Gives back its input, of this shape. */
export const identity = (type, shape) =>
  model({ inputs: { x: [type, shape] }, outputs: { y: [type] }, nodes: [node('Identity', ['x'], ['y'])] });
