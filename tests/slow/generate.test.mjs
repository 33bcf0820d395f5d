// The files of six families through generate on WebGPU, a vocabulary of today's size, and the choice on WebGL.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as ort from 'dunlin';
import { steady, waves } from '../generation/choice-checks.mjs';
import { BUILDER_FILES, open, testFamily, testVision } from '../generation/context-checks.mjs';
import { take } from '../generation/decoding.mjs';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { expectClose } from '../support/expect.mjs';
import { chooseDriver, WEBGPU_ARGS } from '../support/gpu.mjs';

chooseDriver();
ort.env.wasm.numThreads = 1;
for (const name of BUILDER_FILES) testFamily(ort, name, 'webgpu');
testVision(ort, 'webgpu');

test('a GPU draws what the CPU does from 151,936 tokens', async (t) => {
  const file = steady(waves(151_936).map((wave, i) => wave ** 3 * Math.cos(i) ** 50));
  const sessions = [await open(t, ort, file), await open(t, ort, file, { executionProviders: ['webgpu'] })];
  for (const cut of [{ minP: 0.05 }, { topK: 20, topP: 0.95 }, { topP: 0.9 }]) {
    const options = { ...cut, seed: 3, presencePenalty: 1.5, logProbs: 0 };
    const [cpu, gpu] = await Promise.all(sessions.map((session) => take(ort.generate(session, [0], options), 3)));
    assert.deepEqual(...[gpu, cpu].map((made) => made.map(({ token }) => token)));
    expectClose(...[gpu, cpu].map((made) => made.map(({ logProb }) => logProb)), 1e-4);
  }
});

async function checkOnWebGl() {
  const ort = await import('/dist/dunlin.mjs');
  const { CHOICE_CHECKS } = await import('/tests/generation/choice-checks.mjs');
  const { take } = await import('/tests/generation/decoding.mjs');
  const json = async (name) => (await fetch(`/tests/generation/${name}.json`)).json();
  const options = { executionProviders: ['webgl'] };
  for (const check of Object.values(CHOICE_CHECKS)) await check(ort, options, await json('choices'));

  const [{ prompt, tokens }] = await json('tiny-gpt2/expected');
  const session = await ort.InferenceSession.create('/tests/generation/tiny-gpt2/model.onnx', options);
  const context = new ort.GenerationContext(session);
  const follow = (count) => take(ort.generate(session, [...prompt, ...tokens.slice(0, count)], { context }), 6);
  const made = [await follow(0), await follow(3)];
  await context.restore(await context.save());
  return [[...made, await follow(9)], [0, 3, 9].map((count) => tokens.slice(count, count + 6))];
}

test('choices and contexts are right on WebGL', async (t) => {
  const [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await openPage(browser, server.url);
  assert.deepEqual(...(await page.evaluate(checkOnWebGl)));
});
