// Pages stay open for hours, so memory must stay flat while shapes change and sessions come and go.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession, memoryUsage, Tensor } from 'dunlin';
import { noise } from '../api/models.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';

chooseDriver();

// The order of sizes decides how many plans a session makes. It repeats after CYCLE rounds, so whole cycles are compared.
const [ROUNDS, RUNS_A_ROUND, CYCLE, WIDTH] = [200, 500, 41, 8];

// Each row of the softmax adds up to 1. Every round has other weights, so no model is shared with the last.
const bytesFor = (round) =>
  model({
    inputs: { x: ['float32', ['batch', 'rows', WIDTH]] },
    outputs: { y: ['float32'] },
    weights: { w: noise([WIDTH, WIDTH], round) },
    nodes: [node('MatMul', ['x', 'w'], ['scores']), node('Softmax', ['scores'], ['y'])],
  });

async function useOneSession(round, provider) {
  const session = await InferenceSession.create(bytesFor(round), { executionProviders: [provider] });
  for (let run = 0; run < RUNS_A_ROUND; run++) {
    const [batch, rows] = [1 + (run % 3), (run * 7 + round) % CYCLE];
    const x = new Tensor(new Float32Array(batch * rows * WIDTH).fill(run % 5), [batch, rows, WIDTH]);
    const { y } = await session.run({ x });
    assert.ok(Math.abs(y.data.reduce((sum, value) => sum + value, 0) - batch * rows) < 1e-3);
  }
  const usage = await memoryUsage();
  await session.release();
  return usage;
}

for (const provider of ['wasm', 'webgpu']) {
  test(`${ROUNDS * RUNS_A_ROUND} runs on ${provider} keep memory flat`, async () => {
    const usages = [];
    for (let round = 0; round < ROUNDS; round++) usages.push(await useOneSession(round, provider));
    for (const field of ['cpuBytes', 'reservedBytes', 'gpuBytes']) {
      const peak = (some) => Math.max(...some.map((usage) => usage[field]));
      const [early, late] = [peak(usages.slice(0, CYCLE)), peak(usages.slice(-CYCLE))];
      assert.ok(late <= 1.05 * early, `${field} grew from ${early} to ${late}`);
    }
  });
}
