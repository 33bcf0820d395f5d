// Divisions that WGSL or GLSL leaves to the driver. Runs in browsers and in Node.
import { expectEqual } from '../../support/expect.mjs';
import { model, node } from '../../support/onnx.mjs';

const LEAST = -(2 ** 31);

/** The type, its array, and rows of a, b, a / b and the remainder. */
const TABLES = [
  [
    'float32',
    Float32Array,
    [
      [2 ** 127, 2 ** 127, 1, 0],
      [-3 * 2 ** 100, 3 * 2 ** 126, -(2 ** -26), -3 * 2 ** 100],
      [7, Infinity, 0, 7],
      [7, 2, 3.5, 1],
    ],
  ],
  [
    'int32',
    Int32Array,
    [
      [-7, 2, -3, -1],
      [7, -2, -3, 1],
      [-7, -2, 3, -1],
      [LEAST, -1, LEAST, 0],
      [LEAST, 3, -715827882, -2],
      [5, LEAST, 0, 5],
      [-7, 0, 0, 0],
    ],
  ],
];

/** `open` makes a session from a model's bytes. */
export async function expectQuotients(open) {
  const nodes = [node('Div', ['a', 'b'], ['quotient']), node('Mod', ['a', 'b'], ['rest'], { fmod: 1 })];
  for (const [type, array, rows] of TABLES) {
    const column = (i) => ({ type, dims: [rows.length], data: array.from(rows, (row) => row[i]) });
    const session = await open(
      model({ inputs: { a: [type], b: [type] }, outputs: { quotient: [type], rest: [type] }, nodes }),
    );
    const { quotient, rest } = await session.run({ a: column(0), b: column(1) });
    expectEqual(quotient.data, column(2).data);
    expectEqual(rest.data, column(3).data);
    await session.release();
  }
}
