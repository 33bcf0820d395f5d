// Small models for the tests of tiles.
import { noise } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';

const IMAGE = ['float32', ['batch', 1, 'height', 'width']];
const SAME = { pads: [1, 1, 1, 1] };

/** From one channel to one, with a halo of 2. It takes any size. */
export const filter = (input = 'x', output = 'y') =>
  model({
    inputs: { [input]: IMAGE },
    outputs: { [output]: IMAGE },
    weights: { first: noise([8, 1, 3, 3], 1), second: noise([1, 8, 3, 3], 2) },
    nodes: [
      node('Conv', [input, 'first'], ['wide'], SAME),
      node('Tanh', ['wide'], ['bent']),
      node('Conv', ['bent', 'second'], [output], SAME),
    ],
  });

/** A U-Net of one level, which takes multiples of 4. */
export const UNET = model({
  inputs: { x: IMAGE },
  outputs: { y: ['float32'] },
  weights: { down: noise([8, 1, 3, 3], 1), up: noise([8, 1, 4, 4], 2) },
  nodes: [
    node('Conv', ['x', 'down'], ['wide'], SAME),
    node('MaxPool', ['wide'], ['small'], { kernel_shape: [4, 4], strides: [4, 4] }),
    node('ConvTranspose', ['small', 'up'], ['large'], { strides: [4, 4] }),
    node('Concat', ['x', 'large'], ['y'], { axis: 1 }),
  ],
});

/** One node, on an input of this shape. */
export const applying = (operator, shape, attributes) =>
  model({
    inputs: { x: ['float32', shape] },
    outputs: { y: ['float32'] },
    nodes: [node(operator, ['x'], ['y'], attributes)],
  });
