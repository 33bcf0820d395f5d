// The CPU's own vector functions, to the last bits, which the cases' tolerance is too wide to see.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, Tensor } from 'dunlin';
import { model, node } from '../support/onnx.mjs';

async function apply(operator, ...operands) {
  const feeds = Object.fromEntries(operands.map((values, i) => [`x${i}`, new Tensor('float32', values)]));
  const names = Object.keys(feeds);
  const inputs = Object.fromEntries(names.map((name) => [name, ['float32', ['count']]]));
  const bytes = model({ inputs, outputs: { y: ['float32'] }, nodes: [node(operator, names, ['y'])] });
  const session = await InferenceSession.create(bytes);
  const { y } = await session.run(feeds).finally(() => session.release());
  return y.data;
}

const sweep = (at) => Array.from({ length: 5001 }, (_, i) => Math.fround(at(i / 5000)));
const columns = (pairs) => [0, 1].map((i) => pairs.map((pair) => pair[i]));

function assertWithin(units, actual, expected) {
  expected.map(Math.fround).forEach((value, i) => {
    const isClose = Math.abs(actual[i] - value) <= units * 2 ** -23 * Math.abs(value) && Number.isFinite(value);
    assert.ok(isClose || Object.is(actual[i], value), `element ${i} is ${actual[i]}, not ${value}`);
  });
}

test('a power that a float can hold is exact', async () => {
  const cases = [];
  for (let base = 1; base < 4096; base++) {
    cases.push([base * base, 0.5, base]);
    for (let exponent = 0, power = 1; power < 2 ** 24 && exponent < 24; exponent++, power *= base)
      cases.push([base, exponent, power]);
  }
  const powers = cases.map(([, , power]) => power);
  assertWithin(0, await apply('Pow', ...columns(cases)), powers);
});

test('other powers are within one unit, up to and past the ends of the range', async () => {
  const bases = [...sweep((t) => 2 ** (280 * t - 151)), ...sweep((t) => 0.99 + t / 50), 0, -0, -3, Number.NaN];
  const pairs = [-700, -2.5, -1, 0, 0.75, 2.2, 3, 5000].flatMap((y) => bases.map((x) => [x, Math.fround(y)]));
  const powers = pairs.map(([x, y]) => x ** y);
  assertWithin(1, await apply('Pow', ...columns(pairs)), powers);
});

for (const [operator, reference, values] of [
  ['Tan', Math.tan, [...sweep((t) => 16000 * t - 8000), ...sweep((t) => 1.57 + t / 500)]],
  ['Acosh', Math.acosh, [...sweep((t) => 0.999 + t / 100), ...sweep((t) => 2 ** (128 * t))]],
])
  test(`${operator} is within four units`, async () => {
    assertWithin(4, await apply(operator, values), values.map(reference));
  });
