// Times the choice of a token, with a model that does nothing but give its logits.
//   node bench/choice.mjs [--provider webgpu] [--vocabulary 151936] [--steps 100]
import { parseArgs } from 'node:util';
import { env, generate, InferenceSession } from 'dunlin';
import { steady } from '../tests/generation/choice-checks.mjs';
import { chooseDriver } from '../tests/support/gpu.mjs';

const text = (value) => ({ type: 'string', default: value });
const options = { provider: text('wasm'), vocabulary: text('151936'), steps: text('100') };
const { provider, vocabulary, steps } = parseArgs({ options }).values;
const WARM_STEPS = 5;
const SETTINGS = {
  greedy: {},
  temperature: { temperature: 1 },
  'top-k 40': { topK: 40 },
  'top-p 0.9': { topP: 0.9 },
  'top-p 0.9 of a flat distribution': { topP: 0.9, temperature: 10 },
  'top-k 40 and penalties': { topK: 40, repetitionPenalty: 1.1, presencePenalty: 0.5 },
  'top-k 40 and processLogits': { topK: 40, processLogits() {} },
};

async function medianStep(session, settings) {
  const [tokens, times] = [generate(session, [0], settings), []];
  while (times.length < WARM_STEPS + Number(steps)) {
    const start = performance.now();
    await tokens.next();
    times.push(performance.now() - start);
  }
  await tokens.return();
  return times.slice(WARM_STEPS).sort((a, b) => a - b)[steps >> 1];
}

chooseDriver();
env.wasm.numThreads = 1;
// Zipf's law, with the ranks scattered over the vocabulary.
const logits = Array.from({ length: Number(vocabulary) }, (_, i) => -1.5 * Math.log(1 + ((i * 7919) % vocabulary)));
const session = await InferenceSession.create(steady(logits), { executionProviders: [provider] });
for (const [name, settings] of Object.entries(SETTINGS))
  console.log(`${(await medianStep(session, settings)).toFixed(2).padStart(8)} ms  ${name}`);
await session.release();
