// A node with impossible attributes or inputs must get an Error that names it and the cause.
import { expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { floats } from './models.mjs';

const LARGEST = 2n ** 63n - 1n;

/** The operator, its inputs after x [1,4,3,3] ('x' or a list of int64), its attributes and the message. */
const BAD_NODES = [
  ['Reshape', [[-1, -1]], {}, /more than one size is -1/],
  ['Reshape', [[5, -1]], {}, /cannot reshape \[1,4,3,3\]/],
  ['Reshape', [[2n ** 62n + 9n, 4]], {}, /too large/],
  ['Slice', [[0], [1], [0], [0]], {}, /step is 0/],
  [
    'Slice',
    [
      [0, 0],
      [1, 1],
      [1, -3],
    ],
    {},
    /axis 1 is listed twice/,
  ],
  ['Pad', [[LARGEST, 0, 0, 0, LARGEST, 0, 0, 0]], {}, /a pad is 9223372036854775807/],
  ['Tile', [[1, 2n ** 62n, 1, 1]], {}, /repeat count/],
  ['Split', [[3]], { axis: 1 }, /do not add up/],
  ['Transpose', [], { perm: [0, 1, 2, 2] }, /twice/],
  ['DepthToSpace', [], { blocksize: 2 ** 32 }, /blocksize is 4294967296/],
  ['Gather', [[4]], { axis: 1 }, /index 4 .* size 4/],
  // As one flat position this would lie inside x.
  ['GatherND', [[0, 0, 3]], {}, /index 3 .* size 3/],
  ['MaxPool', [], { kernel_shape: [2, 2], strides: [0, 1] }, /strides is 0/],
  ['MaxPool', [], { kernel_shape: [2 ** 20, 2 ** 20] }, /window is too large/],
  ['AveragePool', [], { kernel_shape: [4, 4] }, /no output/],
  ['Conv', ['x'], { group: 0 }, /group is 0/],
  ['ConvTranspose', ['x'], {}, /need 1 channels, but the input is \[1,4,3,3\]/],
  ['Einsum', ['x'], { equation: 'abcd,acbd' }, /different sizes/],
  ['Einsum', [], { equation: 'abcd->aa' }, /output label/],
];

function loneNode(operator, operands, attributes) {
  const names = operands.map((operand, index) => (operand === 'x' ? 'x' : `w${index}`));
  const weights = {};
  operands.forEach((list, index) => {
    if (list !== 'x')
      weights[names[index]] = { type: 'int64', dims: [list.length], data: BigInt64Array.from(list, BigInt) };
  });
  const nodes = [node(operator, ['x', ...names], ['y'], attributes)];
  return model({ inputs: { x: ['float32'] }, outputs: { y: ['float32'] }, weights, nodes });
}

export const operatorChecks = {
  async 'impossible nodes are refused by operator and cause'(ort) {
    const feeds = { x: floats([1, 4, 3, 3], Array(36).fill(1)) };
    for (const [operator, operands, attributes, cause] of BAD_NODES) {
      const session = await ort.InferenceSession.create(loneNode(operator, operands, attributes));
      await expectError(session.run(feeds), new RegExp(operator), cause);
      await session.release();
    }
  },
};
