// A session's kernels at a large size do not depend on the sizes that it saw first.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession } from 'dunlin';
import { globals } from 'webgpu';
import { noise } from '../api/models.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { traceGpu } from '../support/gpu-trace.mjs';
import { model, node } from '../support/onnx.mjs';

chooseDriver();
env.wasm.numThreads = 1;
const traced = traceGpu(globals);

const MODELS = {
  matmul: { dimsAt: (n) => [n, 32], w: [32, 64], nodes: [node('MatMul', ['x', 'w'], ['y'])], large: 2000 },
  convolution: { dimsAt: (n) => [1, 4, n, n], w: [8, 4, 3, 3], nodes: [node('Conv', ['x', 'w'], ['y'])], large: 100 },
  softmax: { dimsAt: (n) => [3, n], w: [1], nodes: [node('Softmax', ['x'], ['y'])], large: 20_000 },
};

for (const [name, { dimsAt, w, nodes, large }] of Object.entries(MODELS)) {
  const shape = dimsAt('n');
  const file = model({
    inputs: { x: ['float32', shape] },
    outputs: { y: ['float32'] },
    weights: { w: noise(w, 1) },
    nodes,
  });

  /** The dispatches of a new session at each size in turn. */
  async function dispatchesAt(...sizes) {
    const session = await InferenceSession.create(file, { executionProviders: ['webgpu'] });
    const runs = [];
    for (const size of sizes) runs.push(await traced(() => session.run({ x: noise(dimsAt(size), 2) })));
    await session.release();
    return runs.map(({ dispatches }) => dispatches);
  }

  test(`a ${name} that starts small`, async () => {
    const [, small, grown] = await dispatchesAt(5, 6, large);
    const [, fresh] = await dispatchesAt(large + 1, large);
    assert.deepEqual(grown, fresh);
    assert.notEqual(small.at(-1).shader, grown.at(-1).shader, 'both sizes take the same kernel');
  });
}
