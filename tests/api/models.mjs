// The small models that the package's tests share, with their right answers.
import { expectClose, expectEqual } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';

export const floats = (dims, data) => ({ type: 'float32', dims, data: Float32Array.from(data) });

export const BIAS = floats([3], [10, 20, 30]);

/** sum = x + bias and negated = -x, for x of shape [batch, 3]. */
export const adder = ({ bias = BIAS, inputs } = {}) =>
  model({
    inputs: { x: ['float32', ['batch', 3]], ...inputs },
    outputs: { sum: ['float32', ['batch', 3]], negated: ['float32', ['batch', 3]] },
    weights: { bias },
    nodes: [node('Add', ['x', 'bias'], ['sum']), node('Neg', ['x'], ['negated'])],
  });

/** The adder with its bias in another file, whose content is BIAS_FILE. */
export const externalAdder = (location) =>
  adder({ bias: { type: 'float32', dims: [3], external: { location, offset: 4, length: 12 } } });
export const BIAS_FILE = new Uint8Array(Float32Array.of(-1, ...BIAS.data).buffer);

export const ADDER_FEEDS = { x: floats([1, 3], [1, 2, 3]) };

export async function expectAdds(session) {
  expectEqual((await session.run(ADDER_FEEDS)).sum.data, [11, 22, 33]);
}

/** y = x, cast to another type. */
export const caster = (from, to, code) =>
  model({ inputs: { x: [from] }, outputs: { y: [to] }, nodes: [node('Cast', ['x'], ['y'], { to: code })], opset: 25 });

/** Each output is minus its input, whose one dimension has the input's name. */
export const negator = (inputs, outputs) =>
  model({
    inputs: Object.fromEntries(inputs.map((name) => [name, ['float32', [name]]])),
    outputs: Object.fromEntries(outputs.map((name) => [name, ['float32']])),
    nodes: inputs.map((name, i) => node('Neg', [name], [outputs[i]])),
  });

export function noise(dims, seed) {
  let state = seed;
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return state / 2 ** 31;
  };
  return { type: 'float32', dims, data: new Float32Array(dims.reduce((a, b) => a * b, 1)).map(next) };
}

/** y = x w, by default large enough to be split among threads and to arrive in several pieces. */
export function product(depth = 515, columns = 301) {
  const w = noise([depth, columns], 1);
  const bytes = model({
    inputs: { x: ['float32', ['rows', depth]] },
    outputs: { y: ['float32', ['rows', columns]] },
    weights: { w },
    nodes: [node('MatMul', ['x', 'w'], ['y'])],
  });
  async function expectRight(session, rows = 67) {
    const x = noise([rows, depth], rows + 1);
    const expected = new Float64Array(rows * columns);
    for (let i = 0; i < rows; i++) {
      for (let k = 0; k < depth; k++) {
        for (let j = 0; j < columns; j++) expected[i * columns + j] += x.data[i * depth + k] * w.data[k * columns + j];
      }
    }
    const { y } = await session.run({ x });
    expectEqual(y.dims, [rows, columns]);
    expectClose(y.data, expected);
  }
  return { bytes, expectRight };
}
