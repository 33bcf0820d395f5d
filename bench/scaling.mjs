// How time and memory grow: with the nodes of a model, up to its first answer, and with the size of an input.
import { InferenceSession, memoryUsage, Tensor } from '../dist/dunlin.mjs';
import { noise } from '../tests/api/models.mjs';
import { model, node } from '../tests/support/onnx.mjs';
import { table, times } from './report.mjs';
import { median, repeat } from './timing.mjs';

const ROUNDS = 4;
const OPERATORS = ['MatMul', 'Tanh', 'Add', 'Transpose', 'Softmax'];
const ARITY = { MatMul: 2, Add: 2 };

function chain(length) {
  const nodes = Array.from({ length }, (_, i) => {
    const operator = OPERATORS[i % OPERATORS.length];
    return node(operator, [`v${i}`, 'w'].slice(0, ARITY[operator] ?? 1), [`v${i + 1}`]);
  });
  const ports = { inputs: { v0: ['float32', [4, 4]] }, outputs: { [`v${length}`]: ['float32'] } };
  return model({ ...ports, weights: { w: noise([4, 4], 1) }, nodes });
}

async function firstAnswer(length) {
  const bytes = chain(length);
  const start = performance.now();
  const session = await InferenceSession.create(bytes);
  await session.run({ v0: noise([4, 4], 2) });
  const result = { ms: performance.now() - start, bytes: (await memoryUsage()).cpuBytes };
  await session.release();
  return result;
}

function convolutions() {
  const widths = [3, 32, 32, 64, 64];
  const layers = widths.slice(1).map((width, i) => [`w${i}`, noise([width, widths[i], 3, 3], i)]);
  return model({
    inputs: { v0: ['float32', ['batch', 3, 'height', 'width']] },
    outputs: { [`v${layers.length}`]: ['float32'] },
    weights: Object.fromEntries(layers),
    nodes: layers.flatMap(([weights], i) => [
      node('Conv', [`v${i}`, weights], [`sum${i}`], { pads: [1, 1, 1, 1] }),
      node('Relu', [`sum${i}`], [`v${i + 1}`]),
    ]),
  });
}

async function warmRun(dims) {
  const session = await InferenceSession.create(convolutions());
  const feeds = { v0: new Tensor(noise(dims, 3).data, dims) };
  await repeat(() => session.run(feeds), { runs: 2, milliseconds: 300 });
  const ms = median((await repeat(() => session.run(feeds), { runs: 5, milliseconds: 500 })).times);
  const { cpuBytes } = await memoryUsage();
  await session.release();
  return { ms, bytes: cpuBytes };
}

/** The sizes take turns, and each keeps its fastest round. */
async function bestOfRounds(measure, sizes) {
  const best = sizes.map(() => ({ ms: Infinity }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, size] of sizes.entries()) {
      const result = await measure(size);
      if (result.ms < best[i].ms) best[i] = result;
    }
  }
  return best;
}

const images = (batch, height, width) => [batch, 3, height, width];
const pairs = {
  '10,000 and 100,000 nodes': await bestOfRounds(firstAnswer, [10_000, 100_000]),
  'batches of 1 and 10': await bestOfRounds(warmRun, [images(1, 97, 101), images(10, 97, 101)]),
  'images of 97x101 and 307x319': await bestOfRounds(warmRun, [images(1, 97, 101), images(1, 307, 319)]),
};
const rows = Object.entries(pairs).map(([name, [small, large]]) => [
  name,
  small.ms.toFixed(1),
  large.ms.toFixed(1),
  times(large.ms / small.ms),
  times(large.bytes / small.bytes),
]);
console.log(table([['Ten times the work', 'Smaller, ms', 'Larger, ms', 'Time', 'Memory'], ...rows]));
