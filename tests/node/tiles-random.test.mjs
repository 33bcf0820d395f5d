// Random networks give the same answers in tiles, at limits down to the least that works, and keep to those limits.
// DUNLIN_EFFORT multiplies the seeds, and DUNLIN_SEED repeats one.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession } from 'dunlin';
import { nodeGpu } from '../support/gpu.mjs';
import { difference, leastLimit, measuredRun } from '../tiling/measure.mjs';
import { randomNetwork } from '../tiling/networks.mjs';

env.wasm.numThreads = 1;
const device = await (await (await nodeGpu()).requestAdapter()).requestDevice();
const { DUNLIN_EFFORT = 1, DUNLIN_SEED } = process.env;
// Compiling one network's shaders takes SwiftShader many seconds.
const BACKENDS = {
  wasm: { provider: 'wasm', first: 0, seeds: 6, pixels: 4000, limits: [1, 1.5, 5] },
  webgpu: { provider: { name: 'webgpu', device }, first: 2, seeds: 1, pixels: 600, limits: [1, 1.5] },
};

async function compare({ bytes, feeds }, options, limits, t) {
  const whole = await InferenceSession.create(bytes, options);
  const expected = await whole.run(feeds);
  await whole.release();
  const least = await leastLimit(bytes, feeds, options);
  const tileCounts = [];
  for (const memoryLimit of limits.map((times) => Math.round(times * least))) {
    const session = await InferenceSession.create(bytes, { ...options, memoryLimit });
    await session.run(feeds);
    const { outputs, peak, tiles } = await measuredRun(session, feeds);
    const strays = session.placement().filter(({ reason }) => reason);
    await session.release();
    const error = Math.max(...Object.keys(expected).map((name) => difference(outputs[name], expected[name])));
    t.diagnostic(`${tiles} tiles took ${peak} of ${memoryLimit} bytes, and differ by ${error.toPrecision(2)}`);
    assert.ok(error <= 1e-5, `at a limit of ${memoryLimit}, the answer differs by ${error}`);
    assert.ok(peak <= memoryLimit, `a limit of ${memoryLimit} took ${peak}`);
    assert.deepEqual(strays, []);
    tileCounts.push(tiles);
  }
  assert.ok(tileCounts[0] > 1, 'the least limit needs no tiles');
}

for (const [backend, { provider, first, seeds, pixels, limits }] of Object.entries(BACKENDS)) {
  for (const seed of DUNLIN_SEED
    ? [Number(DUNLIN_SEED)]
    : Array.from({ length: seeds * DUNLIN_EFFORT }, (_, i) => first + i)) {
    const network = randomNetwork(seed, pixels);
    test(`${backend}, ${network.title}`, (t) => compare(network, { executionProviders: [provider] }, limits, t));
  }
}
