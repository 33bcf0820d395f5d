// A JavaScript number does not keep a NaN's bits, so the `js` back end must never move an integer as a float.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, Tensor } from '../../dist/dunlin.mjs';
import { model, node } from '../support/onnx.mjs';

const DIMS = [2, 20, 24];
const COUNT = DIMS.reduce((a, b) => a * b);
const ARRAYS = { uint8: Uint8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array };

/** Each 32-bit word would be a signalling NaN. */
function nanLike(type, first) {
  const length = (COUNT * ARRAYS[type].BYTES_PER_ELEMENT) / 4;
  const words = Int32Array.from({ length }, (_, i) => 0xff800001 + first + 3 * i);
  return new Tensor(type, new ARRAYS[type](words.buffer), DIMS);
}

const ints = (...values) => ({ type: 'int64', dims: [values.length], data: BigInt64Array.from(values, BigInt) });
const WEIGHTS = { one: ints(1), picks: ints(3, 1, 2), pads: ints(0, 1, 1, 0, 1, 1), repeats: ints(1, 2, 2) };
const NODES = [
  ['Transpose', ['x'], { perm: [0, 2, 1] }],
  ['Concat', ['x', 'z'], { axis: 2 }],
  ['Where', ['mask', 'x', 'z']],
  ['Max', ['x', 'z']],
  ['Sub', ['x', 'z']],
  ['BitwiseAnd', ['x', 'z']],
  ['Gather', ['x', 'picks'], { axis: 2 }],
  ['Pad', ['x', 'pads'], { mode: 'edge' }],
  ['Tile', ['x', 'repeats']],
  ['ReduceMax', ['x', 'one']],
  ['ReduceSum', ['x', 'one']],
  ['Trilu', ['x']],
];

for (const type of Object.keys(ARRAYS)) {
  test(`plain JavaScript keeps ${type} values that look like NaNs`, async () => {
    const everyThird = Uint8Array.from({ length: COUNT }, (_, i) => i % 3 === 0);
    const feeds = { x: nanLike(type, 0), z: nanLike(type, 7), mask: new Tensor('bool', everyThird, DIMS) };
    const bytes = model({
      inputs: { x: [type, DIMS], z: [type, DIMS], mask: ['bool', DIMS] },
      weights: WEIGHTS,
      outputs: Object.fromEntries(NODES.map(([operator]) => [operator, [type]])),
      nodes: NODES.map(([operator, inputs, attributes]) => node(operator, inputs, [operator], attributes)),
    });
    const run = async (provider) => {
      const session = await InferenceSession.create(bytes, { executionProviders: [provider] });
      return session.run(feeds).finally(() => session.release());
    };
    const [expected, actual] = [await run('wasm'), await run('js')];
    for (const [operator] of NODES) assert.deepEqual(actual[operator].data, expected[operator].data, operator);
  });
}
