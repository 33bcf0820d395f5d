// A value that is too large for a binding, and is needed whole, sends only its own kernels to the CPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession } from 'dunlin';
import { noise } from '../api/models.mjs';
import { expectClose } from '../support/expect.mjs';
import { nodeGpu } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';

env.wasm.numThreads = 1;
const device = Object.defineProperty(await (await (await nodeGpu()).requestAdapter()).requestDevice(), 'limits', {
  value: { maxBufferSize: 1 << 28, maxStorageBufferBindingSize: 40_000, maxStorageBuffersPerShaderStage: 8 },
});
const FLOAT = ['float32'];
const [FITS, TOO_LONG] = [20, 300];
const AXIS = { axis: { type: 'int64', dims: [1], data: BigInt64Array.of(1n) } };

/** From [length, 4] to the same, through values of [length, length]. No tile of their product needs less. */
const throughSquare = (from, to) => [
  node('Gemm', [from, from], [`${to}_square`], { transB: 1 }),
  node('MatMul', [`${to}_square`, `${to}_square`], [`${to}_squared`]),
  node('MatMul', [`${to}_squared`, from], [to]),
];
const runningSum = (from, to) => node('CumSum', [from, 'axis'], [to]);
const scan = (from, to, ...nodes) =>
  node('Scan', [from, 'steps'], [to], {
    num_scan_inputs: 1,
    body: {
      inputs: { state: FLOAT, step: FLOAT },
      outputs: { next: FLOAT },
      nodes: [node('Mul', ['state', 'step'], ['scaled']), ...nodes],
    },
  });

const between = (...nodes) =>
  model({
    inputs: { x: ['float32', ['length', 4]], steps: ['float32', [3, 4]] },
    outputs: { y: FLOAT },
    weights: AXIS,
    nodes: [runningSum('x', 'first'), ...nodes, runningSum('last', 'y')],
  });

/** Checks the answer at each length. Resolves to the warnings, and to the operators that ran on each side. */
async function run(t, file, lengths, options) {
  const warn = t.mock.method(console, 'warn', () => {});
  const gpu = await InferenceSession.create(file, { executionProviders: [{ name: 'webgpu', device }], ...options });
  const cpu = await InferenceSession.create(file);
  t.after(() => Promise.all([gpu.release(), cpu.release()]));
  for (const length of lengths) {
    const feeds = { x: noise([length, 4], length), steps: noise([3, 4], 1) };
    expectClose((await gpu.run(feeds)).y.data, (await cpu.run(feeds)).y.data);
  }
  const operatorsOn = (side) => {
    const nodes = gpu.placement().flatMap(({ device, nodes }) => (device === side ? nodes : []));
    return [...new Set(nodes.map(({ operator }) => operator))].sort();
  };
  const warnings = warn.mock.calls.map((call) => call.arguments[0]);
  return { warnings, cpu: operatorsOn('cpu'), gpu: operatorsOn('gpu') };
}

const PLAIN = between(...throughSquare('first', 'last'));

test('nothing leaves the GPU while it fits', async (t) => {
  assert.deepEqual(await run(t, PLAIN, [FITS]), { warnings: [], cpu: [], gpu: ['CumSum', 'Gemm', 'MatMul'] });
});

test('its neighbours stay, and one warning names the node', async (t) => {
  const { warnings, ...sides } = await run(t, PLAIN, [TOO_LONG, TOO_LONG + 1, 2 * TOO_LONG, TOO_LONG]);
  assert.deepEqual(sides, { cpu: ['Gemm', 'MatMul'], gpu: ['CumSum'] });
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], /node ".*" \(Gemm\) runs on the CPU: .*bind/);
});

test('a session follows its sizes across the limit and back', async (t) => {
  const { warnings, gpu } = await run(t, PLAIN, [FITS, FITS + 1, TOO_LONG, FITS + 2]);
  assert.deepEqual([warnings.length, gpu], [1, ['CumSum', 'Gemm', 'MatMul']]);
});

test('a small run after large ones is back on the GPU', async (t) => {
  const { gpu } = await run(t, PLAIN, [TOO_LONG, TOO_LONG + 1, FITS]);
  assert.deepEqual(gpu, ['CumSum', 'Gemm', 'MatMul']);
});

test('logSeverityLevel silences the warning', async (t) => {
  const { warnings, cpu } = await run(t, PLAIN, [TOO_LONG], { logSeverityLevel: 3 });
  assert.deepEqual([warnings, cpu], [[], ['Gemm', 'MatMul']]);
});

test('a Scan with such a value in it leaves whole', async (t) => {
  const file = between(
    scan('first', 'last', ...throughSquare('scaled', 'product'), node('Softsign', ['product'], ['next'])),
  );
  const { warnings, cpu, gpu } = await run(t, file, [TOO_LONG]);
  assert.deepEqual([warnings.length, gpu.includes('CumSum'), cpu.includes('CumSum')], [1, true, false]);
  assert.ok(cpu.includes('Gemm'), `${cpu}`);
  assert.match(warnings[0], /\(Gemm\)/);
});

test('a Scan between two such values stays', async (t) => {
  const loop = scan('before', 'after', node('Softsign', ['scaled'], ['next']));
  const file = between(...throughSquare('first', 'before'), loop, ...throughSquare('after', 'last'));
  const { warnings, ...sides } = await run(t, file, [TOO_LONG]);
  assert.deepEqual(sides, { cpu: ['Gemm', 'MatMul'], gpu: ['CumSum', 'Mul', 'Scan', 'Softsign'] });
  assert.equal(warnings.length, 2);
});
