// Penalties, the bias, draws and log-probabilities, on wasm and WebGPU.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as ort from 'dunlin';
import { globals } from 'webgpu';
import { CHOICE_CHECKS, steady, waves } from '../generation/choice-checks.mjs';
import { open } from '../generation/context-checks.mjs';
import { take } from '../generation/decoding.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { after, traceGpu } from '../support/gpu-trace.mjs';

const { env, generate } = ort;
chooseDriver();
env.wasm.numThreads = 1;
const ON_GPU = { executionProviders: ['webgpu'] };
const references = JSON.parse(readFileSync('tests/generation/choices.json'));

for (const [name, check] of Object.entries(CHOICE_CHECKS)) {
  test(`${name}, on wasm`, () => check(ort, {}, references));
  test(`${name}, on WebGPU`, () => check(ort, ON_GPU, references));
}

test('draws from a large vocabulary follow its probabilities', async (t) => {
  const odds = { 3: 0.1, 1000: 0.25, 1024: 0.05, 2047: 0.3, 2060: 0.2, 2099: 0.1 };
  const session = await open(t, ort, steady(Array.from({ length: 2100 }, (_, i) => Math.log(odds[i] ?? 0))));
  const count = 1000;
  for (const [options, least] of [
    [{ temperature: 1 }, 0],
    [{ minP: 0.5 }, 0.15],
    [{ topP: 0.7 }, 0.15],
  ]) {
    const drawn = await take(generate(session, [0], { ...options, seed: 1 }), count);
    const kept = Object.entries(odds).filter(([, p]) => p > least);
    const total = kept.reduce((sum, [, p]) => sum + p, 0);
    assert.deepEqual(new Set(drawn), new Set(kept.map(([token]) => +token)));
    for (const [token, weight] of kept) {
      const [p, seen] = [weight / total, drawn.filter((found) => found === +token).length];
      assert.ok(Math.abs(seen - count * p) <= 4 * Math.sqrt(count * p * (1 - p)), `${seen} of token ${token}`);
    }
  }
});

test('a GPU draws what the CPU does, and logits cross only for processLogits', async (t) => {
  const traced = traceGpu(globals);
  const file = steady(waves(references.vocabulary));
  const [cpu, gpu] = [await open(t, ort, file), await open(t, ort, file, ON_GPU)];
  let waits = 0;
  after(globals.GPUBuffer, 'mapAsync', () => waits++);
  const shared = { seed: 5, repetitionPenalty: 1.2, frequencyPenalty: 0.3, logitBias: { 7: 1 } };
  for (const cut of [
    { temperature: 1 },
    { topK: 40 },
    { topP: 0.9, temperature: 2 },
    { topK: 40, processLogits() {} },
  ]) {
    const [options, made] = [{ ...shared, ...cut }, []];
    const steps = generate(gpu, [0], options);
    while (made.length < 5) made.push((await steps.next()).value);
    waits = 0;
    const { result, movedBytes } = await traced(() => steps.next());
    assert.equal(waits, 1);
    assert.equal(movedBytes > 4 * references.vocabulary, 'processLogits' in cut, `${movedBytes} bytes`);
    assert.deepEqual([...made, result.value], await take(generate(cpu, [0], options), 6));
    await steps.return();
  }
});

test('a bad setting is refused with its cause', async (t) => {
  const session = await open(t, ort, steady([1, 2, 3]));
  for (const [options, cause] of [
    [{ repetitionPenalty: 0 }, /repetitionPenalty must be a finite number above 0, not 0/],
    [{ presencePenalty: Number.NaN }, /presencePenalty must be a finite number/],
    [{ frequencyPenalty: '1' }, /frequencyPenalty must be .* not "1"/],
    [{ minP: 1.5 }, /minP must be from 0 to 1/],
    [{ logProbs: true }, /logProbs must be a whole number/],
    [{ logProbs: 257 }, /logProbs must be a whole number from 0 to 256/],
    [{ logitBias: [1, 2] }, /logitBias must be an object or a Map/],
    [{ logitBias: { yes: 1 } }, /each token of logitBias must be .* not "yes"/],
    [{ logitBias: { 1: Infinity } }, /each value of logitBias must be a finite number or -Infinity/],
    [{ logitBias: { 3: 1 } }, /names token 3, and the model has 3/],
    [{ logitBias: { 0: -Infinity, 1: -Infinity, 2: -Infinity }, topP: 0.5 }, /no finite maximum/],
    [{ processLogits: 1 }, /processLogits must be a function/],
  ]) {
    await assert.rejects(generate(session, [0], options).next(), cause);
  }
});
