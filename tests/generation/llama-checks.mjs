// The tiny Llamas from onnxruntime-genai's builder: their answers, and what a step asks of the GPU.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { globals } from 'webgpu';
import { expectClose } from '../support/expect.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { traceGpu } from '../support/gpu-trace.mjs';
import { inTurn, take } from './decoding.mjs';
import { oneLayerDecoder, promptOf, stepsByHand } from './llamas.mjs';

const { env, generate, InferenceSession } = dunlin;
chooseDriver();
env.wasm.numThreads = 1;
const traced = traceGpu(globals);

const [LAYERS, VOCABULARY] = [2, 96];
const MASK_BYTES = 8; // a token
// The references do not round their activations, as the files' accuracy_level would let the CPU.
const OPTIONS = {
  wasm: { precision: 'exact' },
  webgpu: { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' },
};
const tokensOf = (steps) => steps.map(({ token }) => token);

async function open(t, source, provider) {
  const session = await InferenceSession.create(source, OPTIONS[provider]);
  t.after(() => session.release());
  return session;
}

/** What the steps that make the cache 20 to 70 tokens long ask of the GPU, by that length. */
async function workOf(steps, promptLength) {
  const work = new Map();
  for (let length = promptLength; length <= 70; length++) {
    const step = await traced(() => steps.next());
    if (length >= 20) work.set(length, step);
  }
  await steps.return();
  return work;
}

/** `promptCount` says how many of the recorded prompts to try, since each compiles shaders of its own. */
export function testLlama(name, provider, promptCount = 3) {
  const tolerance = name.endsWith('cpu') ? 1e-4 : 4e-3; // the others are in float16
  const folder = `tests/generation/tiny-llama-${name}`;
  const runs = JSON.parse(readFileSync(`${folder}/expected.json`)).slice(0, promptCount);

  test(`${name} on ${provider}`, async (t) => {
    const session = await open(t, `${folder}/model.onnx`, provider);

    await t.test("gives onnxruntime's tokens and logits", async () => {
      for (const { prompt, tokens, firstLogits, lastLogits } of runs) {
        const steps = await take(stepsByHand(dunlin, session, prompt), tokens.length);
        assert.deepEqual(tokensOf(steps), tokens);
        expectClose(steps[0].logits, firstLogits, tolerance);
        expectClose(steps.at(-1).logits, lastLogits, tolerance);
        assert.deepEqual(await take(generate(session, prompt), tokens.length), tokens);
      }
      assert.deepEqual(
        session
          .placement()
          .filter(
            ({ kind, nodes }) =>
              kind === 'matmul' &&
              nodes.some(({ operator }) => operator === 'GroupQueryAttention') &&
              nodes.length === 1,
          ),
        [],
        'attention was taken apart',
      );
    });
    if (provider === 'wasm') return;

    const [{ prompt }] = runs;
    for (const [way, start] of [
      ['by hand', () => stepsByHand(dunlin, session, prompt)],
      ['through generate', () => inTurn(session, generate(session, prompt))],
    ]) {
      await t.test(`takes few dispatches ${way}, and copies a cache only when it doubles`, async () => {
        const work = await workOf(start(), prompt.length);
        const first = work.get(20);
        const groupsOf = ({ dispatches }) => dispatches.map(({ workgroups }) => workgroups);
        assert.ok(first.dispatches.length <= 8 * LAYERS + 12, `${first.dispatches.length} dispatches`);
        for (const [length, step] of work) {
          if (length === 33 || length === 65) continue;
          assert.deepEqual(groupsOf(step), groupsOf(first), `at ${length} tokens`);
          assert.ok(
            step.movedBytes <= first.movedBytes + MASK_BYTES * (length - 20),
            `${step.movedBytes} bytes at ${length}`,
          );
        }
      });
    }
  });
}

export function testPrompts(provider) {
  test(`generate computes one row of logits through a 4-bit head on ${provider}`, async (t) => {
    const session = await open(t, 'tests/generation/tiny-llama-int4-webgpu/model.onnx', provider);
    const headShapes = () =>
      session
        .placement()
        .flatMap(({ kind, shape }) => (kind === 'matmul' && JSON.parse(shape).at(-1) === VOCABULARY ? shape : []));
    const rowsOf = (shape) => JSON.parse(shape).reduce((a, b) => a * b) / VOCABULARY;
    await take(generate(session, promptOf(19, VOCABULARY)), 1);
    assert.deepEqual(headShapes().map(rowsOf), [1]);
    await take(stepsByHand(dunlin, session, promptOf(19, VOCABULARY)), 1);
    assert.deepEqual(headShapes().map(rowsOf).sort(), [1, 19]);
  });

  test(`a prompt in chunks gives the tokens of a whole one on ${provider}`, async (t) => {
    const file = oneLayerDecoder({ vocabulary: 200, heads: 2, groups: 1, size: 16, maxLength: 2100 });
    const [reference, session] = [await open(t, file, 'wasm'), await open(t, file, provider)];
    for (const length of provider === 'wasm' ? [1024, 1025, 2048, 2060] : [1100]) {
      const prompt = promptOf(length, 200);
      const whole = tokensOf(await take(stepsByHand(dunlin, reference, prompt), 6));
      assert.deepEqual(await take(generate(session, prompt), 6), whole, `${length} tokens`);
      const forgetful = await take(generate(reference, prompt.slice(-20)), 6);
      assert.notDeepEqual(forgetful, whole, 'the early tokens make no difference');
    }
  });

  if (provider !== 'wasm') return;
  test('a model that branches on the length gets its prompt whole', async (t) => {
    const file = oneLayerDecoder({
      vocabulary: 200,
      heads: 2,
      groups: 1,
      size: 16,
      maxLength: 1200,
      shortLength: 1050,
    });
    const [session, prompt] = [await open(t, file, provider), promptOf(1100, 200)];
    const whole = tokensOf(await take(stepsByHand(dunlin, session, prompt), 6));
    assert.deepEqual(await take(generate(session, prompt), 6), whole);
  });
}
