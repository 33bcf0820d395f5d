// Pages stay open for hours, so memory must stay flat while shapes change and sessions come and go.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { GenerationContext, generate, InferenceSession, memoryUsage, Tensor, Trainer } from 'dunlin';
import { noise } from '../api/models.mjs';
import { take } from '../generation/decoding.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';
import { filter } from '../tiling/models.mjs';
import { LINE, lineBatch } from '../training/behaviour.mjs';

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

/** Two turns, with the context saved and restored between them. Its model has both kinds of state. */
async function converse(round, provider) {
  const path = 'tests/generation/tiny-lfm2-int4-cpu/model.onnx';
  const session = await InferenceSession.create(path, { executionProviders: [provider] });
  const context = new GenerationContext(session);
  const prompt = Array.from({ length: 1 + (round % CYCLE) }, (_, i) => 1 + (i % 30));
  const reply = await take(generate(session, prompt, { context }), 8);
  await context.restore(await context.save());
  assert.deepEqual(await take(generate(session, [...prompt, ...reply.slice(0, 4)], { context }), 4), reply.slice(4));
  const usage = await memoryUsage();
  await context.release();
  await session.release();
  return usage;
}

async function train(round, provider) {
  const trainer = await Trainer.create(LINE, { loss: 'mse', executionProviders: [provider] });
  for (let step = 0; step < 20; step++)
    assert.equal((await trainer.step(...lineBatch(step, 1 + ((step + round) % CYCLE)))).skipped, false);
  await trainer.restore(await trainer.save());
  const usage = await memoryUsage();
  await trainer.release();
  return usage;
}

async function runInTiles(round, provider) {
  const session = await InferenceSession.create(filter(), { executionProviders: [provider], memoryLimit: 150_000 });
  let tiles = 0;
  await session.run({ x: noise([1, 1, 75, 91 + (round % CYCLE)]) }, { onProgress: ({ total }) => (tiles = total) });
  assert.ok(tiles > 1);
  const usage = await memoryUsage();
  await session.release();
  return usage;
}

const USES = {
  [`${ROUNDS * RUNS_A_ROUND} runs`]: useOneSession,
  [`${ROUNDS} conversations`]: converse,
  [`${ROUNDS} trainers`]: train,
  [`${ROUNDS} runs in tiles`]: runInTiles,
};

for (const provider of ['wasm', 'webgpu']) {
  for (const [name, use] of Object.entries(USES)) {
    test(`${name} on ${provider} keep memory flat`, async (t) => {
      const keeper = await InferenceSession.create(LINE, { executionProviders: [provider] }); // of the device
      t.after(() => keeper.release());
      const usages = [];
      for (let round = 0; round < ROUNDS; round++) usages.push(await use(round, provider));
      for (const field of ['cpuBytes', 'reservedBytes', 'gpuBytes']) {
        const peak = (some) => Math.max(...some.map((usage) => usage[field]));
        const [early, late] = [peak(usages.slice(0, CYCLE)), peak(usages.slice(-CYCLE))];
        assert.ok(late <= 1.05 * early, `${field} grew from ${early} to ${late}`);
      }
    });
  }
}
