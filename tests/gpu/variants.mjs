// Each of WebGPU's variants at awkward sizes, against sums written out in float64. Runs in Chromium.
import * as ort from '/dist/dunlin.mjs';
import { noise } from '../api/models.mjs';
import { relativeL2 } from '../conformance/sample.mjs';
import { expectEqual } from '../support/expect.mjs';
import { traceGpu } from '../support/gpu-trace.mjs';
import { model, node } from '../support/onnx.mjs';
import {
  HALVES,
  LARGE_TILES,
  offeredOptions,
  PACKED_DOTS,
  SUBGROUP_MATRICES,
  TILED_ATTENTION,
  WINOGRAD,
} from '../support/tuning.mjs';

ort.env.wasm.numThreads = 1;
const traced = traceGpu(globalThis);

/** So few that small tensors take the variants for large ones. */
const BUSY_THREADS = 16;

const countOf = (dims) => dims.reduce((a, b) => a * b, 1);
const range = (count) => Array.from({ length: count }, (_, i) => i);
function sumOf(count, term) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += term(i);
  return sum;
}

/** The values of `element(...position)`, in row-major order. */
const tabulate = ([size, ...rest], element) =>
  range(size).flatMap((i) => (rest.length ? tabulate(rest, (...others) => element(i, ...others)) : element(i)));

const scalar = (type, Kind, value) => ({ type, dims: [], data: Kind.of(value) });
const bytes = (type, dims, seed) => ({
  type,
  dims,
  data: (type === 'int8' ? Int8Array : Uint8Array).from(noise(dims, seed).data, (value) => 32768 * value),
});
const halves = (dims, seed, scale = 1) => ({
  type: 'float16',
  dims,
  data: Float16Array.from(noise(dims, seed).data, (value) => scale * value),
});

/** Gives the output `y`, and throws unless a shader with the `mark` ran. */
async function run(options, mark, { feeds, weights, nodes, type = 'float32' }, busyThreads = BUSY_THREADS) {
  const inputs = Object.fromEntries(Object.entries(feeds).map(([name, { type, dims }]) => [name, [type, dims]]));
  const file = model({ opset: 23, domains: ['com.microsoft'], inputs, outputs: { y: [type] }, weights, nodes });
  const settings = { executionProviders: ['webgpu'], tuning: [options, busyThreads] };
  const session = await ort.InferenceSession.create(file, settings);
  const { result, dispatches } = await traced(() => session.run(feeds)).finally(() => session.release());
  if (!dispatches.some(({ shader }) => mark.test(shader))) throw new Error(`no shader has ${mark}`);
  return result.y.data;
}

function expectNear(actual, expected, tolerance) {
  expectEqual(actual.length, expected.length);
  const error = relativeL2(actual, expected);
  if (!(error <= tolerance)) throw new Error(`the relative error is ${error}, and may be ${tolerance}`);
}

// ---- The sums

function multiply(a, b, [rows, depth, columns]) {
  return tabulate([rows, columns], (i, j) => sumOf(depth, (k) => a(i * depth + k) * b(k * columns + j, j, k)));
}

/** Of one image, with a 3x3 window and a padding of 1. */
function convolve(x, w, [channels, height, width], filters) {
  const pixel = (c, y, z) => (y >= 0 && y < height && z >= 0 && z < width ? x((c * height + y) * width + z) : 0);
  const tap = (m, y, z) => (i) =>
    pixel(Math.floor(i / 9), y + (Math.floor(i / 3) % 3) - 1, z + (i % 3) - 1) * w(m * channels * 9 + i, m);
  return tabulate([filters, height, width], (m, y, z) => sumOf(9 * channels, tap(m, y, z)));
}

const at =
  ({ data }) =>
  (i) =>
    data[i];
const PADDED = { pads: [1, 1, 1, 1] };

// ---- Winograd

const IMAGE = [68, 29, 30];
const FILTERS = 60;
const TWO_BANDS = 512; // busy threads

async function convolveBothWays(x, w) {
  const graph = { feeds: { x }, weights: { w }, nodes: [node('Conv', ['x', 'w'], ['y'], PADDED)] };
  return [await run(WINOGRAD, /WIDEST_RATIO/, graph, TWO_BANDS), convolve(at(x), at(w), IMAGE, FILTERS)];
}

const withElements = (tensor, change) => ({ ...tensor, data: tensor.data.map(change) });
const [image, filters] = [noise([1, ...IMAGE], 1), noise([FILTERS, IMAGE[0], 3, 3], 2)];

/** An output is held to the size of its own terms, as a direct sum is. */
async function expectAsDirect(x, w = filters) {
  const [actual, expected] = await convolveBothWays(x, w);
  const sizes = convolve(
    (i) => Math.abs(x.data[i]),
    (i) => Math.abs(w.data[i]),
    IMAGE,
    FILTERS,
  );
  const isRight = (value, i) => Object.is(actual[i], value) || Math.abs(actual[i] - value) <= 2e-5 * sizes[i];
  expectEqual(
    expected.findIndex((value, i) => !isRight(value, i)),
    -1,
  );
}

// ---- Blocks

function nibbleProduct(type, [rows, depth, columns], size, hasZeros) {
  const blocks = Math.ceil(depth / size);
  const reals = type === 'float16' ? halves : noise;
  const [x, s] = [reals([rows, depth], 1), reals([columns, blocks], 2)];
  const [q, z] = [bytes('uint8', [columns, blocks, size / 2], 3), bytes('uint8', [columns, Math.ceil(blocks / 2)], 4)];
  const nibble = ({ data, dims }, row, i) => (data[row * countOf(dims.slice(1)) + (i >> 1)] >> (4 * (i & 1))) & 15;
  const weight = (_, j, k) => {
    const block = Math.floor(k / size);
    return (nibble(q, j, k) - (hasZeros ? nibble(z, j, block) : 8)) * s.data[j * blocks + block];
  };
  const attributes = { K: depth, N: columns, bits: 4, block_size: size, accuracy_level: 4 };
  const nodes = [
    node('com.microsoft.MatMulNBits', ['x', 'q', 's', ...(hasZeros ? ['z'] : [])], ['p'], attributes),
    node('Cast', ['p'], ['y'], { to: 1 }),
  ];
  return [{ feeds: { x }, weights: { q, s, z }, nodes }, multiply(at(x), weight, [rows, depth, columns])];
}

// ---- Attention

/** With two query heads for one of keys. The last query sees the last key. */
function causalAttention(queries, keys, size, window) {
  const past = keys - queries;
  const [q, k, v] = [noise([1, queries, 2 * size], 1), noise([1, 1, keys, size], 2), noise([1, 1, keys, size], 3)];
  const sinks = { type: 'float32', dims: [2], data: Float32Array.of(0.5, 2) };
  const part = ({ data }, dims, first) => ({
    type: 'float32',
    dims,
    data: data.slice(first * size).slice(0, countOf(dims)),
  });
  const int = (dims, value) => ({ type: 'int32', dims, data: Int32Array.of(value) });
  const feeds = {
    q,
    k: part(k, [1, queries, size], past),
    v: part(v, [1, queries, size], past),
    pastK: part(k, [1, 1, past, size], 0),
    pastV: part(v, [1, 1, past, size], 0),
    last: int([1], keys - 1),
    total: int([], keys),
  };
  const attributes = { num_heads: 2, kv_num_heads: 1, local_window_size: window };
  const inputs = [...Object.keys(feeds), '', '', '', '', 'sinks'];
  const nodes = [node('com.microsoft.GroupQueryAttention', inputs, ['y', 'presentK', 'presentV'], attributes)];
  const expected = tabulate([queries, 2], (i, head) => {
    const seen = range(past + i + 1).slice(window > 0 ? -window : 0);
    const score = (j) => sumOf(size, (d) => q.data[(2 * i + head) * size + d] * k.data[j * size + d]);
    const powers = seen.map((j) => Math.exp(score(j) / Math.sqrt(size)));
    const total = powers.reduce((a, b) => a + b, Math.exp(sinks.data[head]));
    return range(size).map((d) => sumOf(seen.length, (n) => powers[n] * v.data[seen[n] * size + d]) / total);
  });
  return [{ feeds, weights: { sinks }, nodes }, expected];
}

/** Each has the option that the device must offer, and the check. */
export const VARIANT_CHECKS = {
  'large tiles': [
    LARGE_TILES,
    async () => {
      const [x, w] = [noise([2, 61, 131], 1), noise([131, 251], 2)];
      const y = await run(LARGE_TILES, /WIDTH = 2u/, {
        feeds: { x },
        weights: { w },
        nodes: [node('MatMul', ['x', 'w'], ['y'])],
      });
      expectNear(y, multiply(at(x), at(w), [122, 131, 251]), 1e-6);
    },
  ],

  "Winograd's method": [WINOGRAD, async () => expectNear(...(await convolveBothWays(image, filters)), 1e-5)],

  "Winograd's method leaves spikes, blanks and NaNs to the direct sum": [
    WINOGRAD,
    async () => {
      await expectAsDirect(withElements(image, (value, i) => (i === 100 ? 1e9 : value)));
      await expectAsDirect(withElements(image, (value, i) => (i % IMAGE[2] < 7 ? 0 : value)));
      await expectAsDirect(withElements(image, (value, i) => (i === 100 ? Number.NaN : value)));
    },
  ],

  "Winograd's method keeps sums of whole numbers whole": [
    WINOGRAD,
    async () => {
      const whole = (tensor) => withElements(tensor, (value) => Math.round(9 * value));
      expectNear(...(await convolveBothWays(whole(image), whole(filters))), 0);
    },
  ],

  'tiled attention, whole and in parts': [
    TILED_ATTENTION,
    async () => {
      for (const [sizes, mark, busyThreads] of [
        [[67, 301, 24, -1], /get_part/],
        [[150, 150, 72, 37], /add_staged/],
        [[530, 531, 8, -1], /PARTS = 1u[\s\S]*add_staged/],
        [[1, 1301, 24, -1], /get_part/, 1024],
        [[1, 1301, 24, 5], /get_part/, 1024],
      ]) {
        const [graph, expected] = causalAttention(...sizes);
        expectNear(await run(TILED_ATTENTION, mark, graph, busyThreads), expected, 1e-6);
      }
    },
  ],

  'packed dots of bytes, which are exact': [
    PACKED_DOTS,
    async () => {
      for (const [first, second] of [
        ['uint8', 'int8'],
        ['int8', 'uint8'],
      ]) {
        const [x, w] = [bytes(first, [61, 203], 1), bytes(second, [203, 59], 2)];
        const [xz, wz] = [bytes(first, [], 3), bytes(second, [59], 4)];
        const nodes = [node('MatMulInteger', ['x', 'w', 'xz', 'wz'], ['y'])];
        const y = await run(PACKED_DOTS, /dot4I8Packed/, {
          feeds: { x },
          weights: { w, xz, wz },
          nodes,
          type: 'int32',
        });
        const expected = multiply(
          (i) => x.data[i] - xz.data[0],
          (i, j) => w.data[i] - wz.data[j],
          [61, 203, 59],
        );
        expectNear(y, expected, 0);
      }
      const [x, w] = [bytes('uint8', [1, 19, 9, 7], 1), bytes('uint8', [61, 19, 3, 3], 2)];
      const weights = { w, xz: scalar('uint8', Uint8Array, 201), wz: scalar('uint8', Uint8Array, 7) };
      const nodes = [node('ConvInteger', ['x', 'w', 'xz', 'wz'], ['y'], PADDED)];
      const y = await run(PACKED_DOTS, /dot4I8Packed/, { feeds: { x }, weights, nodes, type: 'int32' });
      expectNear(
        y,
        convolve(
          (i) => x.data[i] - 201,
          (i) => w.data[i] - 7,
          [19, 9, 7],
          61,
        ),
        0,
      );
    },
  ],

  // Rounding an even spread to 255 levels errs by 1 in 255.
  'packed dots of nibbles': [
    PACKED_DOTS,
    async () => {
      for (const form of [
        [[61, 160, 59], 32, false],
        [[125, 203, 61], 64, true],
      ]) {
        const [graph, expected] = nibbleProduct('float32', ...form);
        expectNear(await run(PACKED_DOTS, /dot4I8Packed/, graph), expected, 5e-3);
        graph.feeds.x.data[5] = Number.NaN;
        const y = await run(PACKED_DOTS, /dot4I8Packed/, graph);
        expectEqual(y.findLastIndex(Number.isNaN), form[0][2] - 1);
      }
    },
  ],

  'halves are rounded to even, and overflow': [
    HALVES,
    async () => {
      // The second product only doubles the first's halves. An odd width takes single halves, and an even one vectors.
      for (const width of [257, 260]) {
        const [x, w] = [halves([width, width, 1], 1, 300), halves([width, 1, 1], 2, 300)];
        const nodes = [
          node('Mul', ['x', 'w'], ['p']),
          node('MatMul', ['p', 'two'], ['q']),
          node('Cast', ['q'], ['y'], { to: 1 }),
        ];
        const two = { type: 'float16', dims: [1, 1], data: Float16Array.of(2) };
        const y = await run(HALVES, /to_half/, { feeds: { x }, weights: { w, two }, nodes });
        const expected = tabulate([width, width], (i, j) => 2 * Math.f16round(x.data[width * i + j] * w.data[i]));
        expectEqual([expected.includes(Infinity), expected.findIndex((value, i) => value !== y[i])], [true, -1]);
      }
    },
  ],

  'subgroup matrices': [
    SUBGROUP_MATRICES,
    async () => {
      const options = HALVES | SUBGROUP_MATRICES;
      const [x, w] = [halves([251, 203], 1), halves([203, 125], 2)];
      const nodes = [node('MatMul', ['x', 'w'], ['p']), node('Cast', ['p'], ['y'], { to: 1 })];
      const y = await run(options, /subgroupMatrixLoad/, { feeds: { x }, weights: { w }, nodes });
      expectNear(y, multiply(at(x), at(w), [251, 203, 125]), 1e-6);
      const [graph, expected] = nibbleProduct('float16', [125, 203, 123], 64, true);
      expectNear(await run(options, /subgroupMatrixLoad/, graph), expected, 5e-4);
    },
  ],
};

/** Resolves to false if the device lacks the check's option. */
export async function runVariantCheck(name) {
  const [option, check] = VARIANT_CHECKS[name];
  const isOffered = !!((await offeredOptions(ort)) & option);
  if (isOffered) await check();
  return isOffered;
}
