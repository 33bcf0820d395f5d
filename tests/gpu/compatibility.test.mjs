// WebGPU's compatibility mode, whose workgroups have 128 threads unless the device is asked for more.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { floats, noise } from '../api/models.mjs';
import { expectClose } from '../support/expect.mjs';
import { nodeGpu } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';

const { env, InferenceSession, Trainer } = dunlin;
env.wasm.numThreads = 1;

const COMPATIBLE = { featureLevel: 'compatibility' };
const FLOATS = ['float32'];

const graph = (nodes, weights) => model({ inputs: { x: FLOATS }, outputs: { y: FLOATS }, nodes, weights });
const SOFTMAX = graph([node('Softmax', ['x'], ['y'])]);

async function expectAsOnCpu(provider, bytes, ...shapes) {
  const gpu = await InferenceSession.create(bytes, { executionProviders: [provider] });
  const cpu = await InferenceSession.create(bytes);
  for (const dims of shapes) {
    const feeds = { x: noise(dims, 1) };
    expectClose((await gpu.run(feeds)).y.data, (await cpu.run(feeds)).y.data);
  }
  assert.deepEqual(new Set(gpu.placement().map(({ device }) => device)), new Set(['gpu']));
  await Promise.all([gpu.release(), cpu.release()]);
}

test('asks for such an adapter where there is no other', async (t) => {
  const gpu = await nodeGpu();
  const requestAdapter = async (options) =>
    options.featureLevel === 'compatibility' ? gpu.requestAdapter(options) : null;
  globalThis.navigator ??= {};
  navigator.gpu = { requestAdapter };
  t.after(() => env.webgpu.device?.destroy());
  await expectAsOnCpu('webgpu', SOFTMAX, [1000]);
});

test('runs each kind of kernel with 128 threads a workgroup', async (t) => {
  const device = await (await (await nodeGpu()).requestAdapter(COMPATIBLE)).requestDevice();
  t.after(() => device.destroy());
  assert.equal(device.limits.maxComputeInvocationsPerWorkgroup, 128);
  // A large card gets the largest workgroups.
  Object.defineProperty(device, 'adapterInfo', { value: { vendor: 'nvidia' } });
  const provider = { name: 'webgpu', device };

  await expectAsOnCpu(provider, SOFTMAX, [1000]);
  await expectAsOnCpu(provider, graph([node('Softmax', ['x'], ['y'], { axis: 0 })]), [1000, 32]);
  const axis = { type: 'int32', dims: [], data: Int32Array.of(0) };
  await expectAsOnCpu(provider, graph([node('CumSum', ['x', 'axis'], ['y'])], { axis }), [4096]);
  await expectAsOnCpu(provider, graph([node('MatMul', ['x', 'w'], ['y'])], { w: noise([1024, 64], 2) }), [1, 1024]);
  const attention = [
    node('Transpose', ['x'], ['keys'], { perm: [0, 2, 1] }),
    node('MatMul', ['query', 'keys'], ['scores']),
    node('Softmax', ['scores'], ['shares']),
    node('MatMul', ['shares', 'x'], ['y']),
  ];
  await expectAsOnCpu(provider, graph(attention, { query: noise([2, 1, 8], 2) }), [2, 5, 8], [2, 6, 8]);

  const convolution = graph([node('Conv', ['x', 'w'], ['y'])], { w: noise([4, 4, 3, 3], 2) });
  const gradients = [];
  for (const executionProviders of [[provider], ['wasm']]) {
    const trainer = await Trainer.create(convolution, { executionProviders, loss: 'mse' });
    const target = floats([1, 4, 6, 6], Array(144).fill(1));
    gradients.push((await trainer.gradients({ x: noise([1, 4, 8, 8], 1) }, { target })).w.data);
    await trainer.release();
  }
  expectClose(...gradients);
});
