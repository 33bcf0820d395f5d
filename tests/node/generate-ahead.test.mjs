// On WebGPU, `generate` runs steps before their turn. Nothing that a caller sees may show it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as ort from 'dunlin';
import { globals } from 'webgpu';
import { open } from '../generation/context-checks.mjs';
import { quietly, take } from '../generation/decoding.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { after } from '../support/gpu-trace.mjs';
import { model, node } from '../support/onnx.mjs';

const { env, GenerationContext, generate } = ort;
chooseDriver();
env.wasm.numThreads = 1;
const ON_GPU = { executionProviders: ['webgpu'] };
const PROMPT = [9, 30, 4, 77, 15];
const DRAWN = { temperature: 0.9, seed: 3, repetitionPenalty: 1.3, frequencyPenalty: 0.2, logProbs: 0 };

const reads = { all: 0, waiting: 0, most: 0 };
after(globals.GPUBuffer, 'mapAsync', (_, mapping) => {
  reads.all++;
  reads.most = Math.max(reads.most, ++reads.waiting);
  mapping.finally(() => reads.waiting--);
});

/** A profiled session takes each step in its turn. */
async function openBoth(t, name) {
  const path = `tests/generation/tiny-${name}/model.onnx`;
  return [await open(t, ort, path, ON_GPU), await open(t, ort, path, { ...ON_GPU, enableProfiling: true })];
}

for (const name of ['llama-int4-webgpu', 'qwen3.5-int4-webgpu']) {
  test(`${name} draws the same tokens, and its context keeps none past the stop`, async (t) => {
    const converse = async (session, stopTokens) => {
      const context = new GenerationContext(session);
      reads.most = 0;
      const steps = await take(generate(session, PROMPT, { ...DRAWN, context, stopTokens, maxTokens: 20 }));
      const inFlight = reads.most;
      const [held, saved] = [context.tokens, await context.save()];
      const next = await take(generate(session, [...held, 3, 8], { ...DRAWN, context, maxTokens: 6 }));
      return [{ steps, held, saved, next }, inFlight];
    };
    const [ahead, inTurn] = await openBoth(t, name);
    const stop = (await converse(inTurn))[0].steps[8].token;
    const [[actual, several], [expected, one]] = [await converse(ahead, [stop]), await converse(inTurn, [stop])];
    assert.deepEqual(actual, expected);
    assert.deepEqual([several > 1, one, actual.steps.at(-1).token], [true, 1, stop]);
  });
}

test('no step is taken past maxTokens', async (t) => {
  const [session] = await openBoth(t, 'llama-int4-webgpu');
  const before = reads.all;
  await take(generate(session, PROMPT, { maxTokens: 9 }));
  assert.equal(reads.all - before, 9);
});

test('a profile that starts between two tokens has the very next step', async (t) => {
  const [ahead, inTurn] = await openBoth(t, 'llama-int4-webgpu');
  const options = { ...DRAWN, maxTokens: 8 };
  const steps = [];
  for await (const step of generate(ahead, PROMPT, options)) if (steps.push(step) === 7) ahead.startProfiling();
  assert.ok(quietly(() => ahead.endProfiling()).kernels.some(({ kind }) => kind === 'attention'));
  assert.deepEqual(steps, await take(generate(inTurn, PROMPT, options)));
});

test('an adapter that comes between two tokens takes back the steps in flight', async (t) => {
  const folder = 'tests/adapters/llama-int4-cpu';
  const [actual, expected] = await Promise.all(
    (await openBoth(t, 'llama-int4-cpu')).map(async (session) => {
      const steps = [];
      for await (const step of generate(session, PROMPT, { ...DRAWN, maxTokens: 12 })) {
        if (steps.push(step) !== 6) continue;
        await session.setAdapter(`${folder}/adapter_model.safetensors`, `${folder}/adapter_config.json`);
      }
      return steps;
    }),
  );
  assert.deepEqual(actual, expected);
});

test("a step's failure shows only if its token is asked for", async (t) => {
  // The table's row for a position is its logits, and the seventh position has none.
  const data = Float32Array.from({ length: 6 * 8 }, (_, i) => Number(i % 8 === (i >> 3) + 1));
  const [longs, cache] = [
    ['int64', [1, 'tokens']],
    ['float32', [1, 1, 'length', 8]],
  ];
  const file = model({
    inputs: { input_ids: longs, position_ids: longs, 'past_key_values.0.key': cache },
    outputs: { logits: ['float32'], 'present.0.key': ['float32'] },
    weights: {
      table: { type: 'float32', dims: [6, 8], data },
      axis: { type: 'int64', dims: [1], data: BigInt64Array.of(1n) },
    },
    nodes: [
      node('Gather', ['table', 'position_ids'], ['logits']),
      node('Unsqueeze', ['logits', 'axis'], ['rows']),
      node('Concat', ['past_key_values.0.key', 'rows'], ['present.0.key'], { axis: 2 }),
    ],
  });
  const session = await open(t, ort, file, ON_GPU);
  assert.deepEqual(await take(generate(session, [0], { stopTokens: [6] })), [1, 2, 3, 4, 5, 6]);
  const steps = generate(session, [0]);
  for (const token of [1, 2, 3, 4, 5, 6]) assert.equal((await steps.next()).value, token);
  await assert.rejects(steps.next(), /index 6 is out of range/);
});

test('a session may be released with steps in flight', async () => {
  const session = await ort.InferenceSession.create('tests/generation/tiny-llama-int4-webgpu/model.onnx', ON_GPU);
  const steps = generate(session, PROMPT);
  for (let i = 0; i < 5; i++) await steps.next();
  await session.release();
  assert.deepEqual([reads.waiting, (await ort.memoryUsage()).gpuBytes], [0, 0]);
  await assert.rejects(steps.next(), /released/);
});
