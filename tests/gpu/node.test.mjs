// WebGPU in Node. These are the tests to run on a machine with a real GPU and no browser.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { inNode, runSuites, SUITES, share } from '../conformance/suite.mjs';
import { nodeGpu } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';
import { checks, runCheck } from './checks/index.mjs';

dunlin.env.wasm.numThreads = 1;

for (const name of Object.keys(checks)) test(name, async () => runCheck(name, dunlin, await nodeGpu()));

test("a sample of the cases passes with all the adapter's limits and features", async () => {
  const host = await inNode({ provider: 'webgpu', fullLimits: true });
  assert.deepEqual(await runSuites(host, SUITES, share(2, 64)), []);
});

test('runs on an adapter in compatibility mode, whose workgroups are smaller by default', async () => {
  const adapter = await (await nodeGpu()).requestAdapter({ featureLevel: 'compatibility' });
  Object.assign(dunlin.env.webgpu, { adapter, device: undefined });
  const bytes = model({
    inputs: { x: ['float32'] },
    outputs: { y: ['float32'] },
    nodes: [node('CumSum', ['x', 'axis'], ['y'])],
    weights: { axis: { type: 'int32', dims: [], data: Int32Array.of(0) } },
  });
  const session = await dunlin.InferenceSession.create(bytes, { executionProviders: ['webgpu'] });
  const { y } = await session.run({ x: new dunlin.Tensor(new Float32Array(4096).fill(1)) });
  assert.equal(y.data.at(-1), 4096);
  await session.release();
});
