// GenerationContext and embeddings, on wasm, on WebGPU and through the proxy.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import * as ort from 'dunlin';
import { countFrom, open, openAdder, runsOf, testContexts } from '../generation/context-checks.mjs';
import { openT5, TINY_GPT2, TINY_T5, take } from '../generation/decoding.mjs';
import { chooseDriver } from '../support/gpu.mjs';

const { env, GenerationContext, generate, Tensor } = ort;
chooseDriver();
env.wasm.numThreads = 1;
const ON_GPU = { executionProviders: ['webgpu'] };
const GPT2 = `${TINY_GPT2}/model.onnx`;
const [{ prompt, tokens }, other] = runsOf(TINY_GPT2);

testContexts(ort, 'on wasm', {});
testContexts(ort, 'on WebGPU', ON_GPU);

test('a long conversation keeps a bounded number of checkpoints, spread over it', async (t) => {
  const { cost } = await openAdder(t, ort, {}, true);
  const all = countFrom(1, 1200);
  for (let length = 40; length <= all.length; length += 40) assert.equal(await cost(all.slice(0, length)), 40);
  const costs = [];
  for (let length = 1190; length > 0; length -= 200) costs.push(await cost([...all.slice(0, length), 0]));
  assert.ok(Math.max(...costs) < 400 && Math.max(...costs) > 40, String(costs));
});

test('an abort between the chunks of a prompt keeps those that were taken in', async (t) => {
  const { session, context, settings, cost } = await openAdder(t, ort, {}, false);
  const [long, controller, { embed }] = [Array(2100).fill(1), new AbortController(), settings()];
  const abortLater = (chunk) => {
    if (context.tokens.length) controller.abort();
    return embed(chunk);
  };
  const options = { ...settings(), embed: abortLater, signal: controller.signal };
  await assert.rejects(generate(session, long, options).next(), { name: 'AbortError' });
  assert.equal(await cost(long), 2100 - 1024);
});

test('two generations may share a context, or outlast its release', async (t) => {
  const session = await open(t, ort, GPT2);
  const context = new GenerationContext(session);
  const follow = (run, count) =>
    take(generate(session, [...run.prompt, ...run.tokens.slice(0, count)], { context }), 40 - count);
  await take(generate(session, prompt, { context }), 9);
  const all = await Promise.all([follow({ prompt, tokens }, 9), follow({ prompt, tokens }, 12), follow(other, 0)]);
  assert.deepEqual(all, [tokens.slice(9), tokens.slice(12), other.tokens]);

  const unfinished = generate(session, prompt, { context });
  await unfinished.next();
  await context.release();
  assert.deepEqual([await take(unfinished, 39), context.tokens], [tokens.slice(1), []]);
  await assert.rejects(follow(other, 0), /the context has been released/);
});

test('an adapter that comes during a generation, or after a save, has the caches made again', async (t) => {
  const folder = 'tests/adapters/llama-int4-cpu';
  const session = await open(t, ort, 'tests/generation/tiny-llama-int4-cpu/model.onnx');
  const adapt = () => session.setAdapter(`${folder}/adapter_model.safetensors`, `${folder}/adapter_config.json`);
  const [context, start] = [new GenerationContext(session), [9, 30, 4, 77, 15]];
  const steps = generate(session, start, { context, logProbs: 0 });
  const soFar = [...start, (await steps.next()).value.token];
  const saved = await context.save();
  await adapt();
  const next = (options) => take(generate(session, soFar, { ...options, logProbs: 0 }), 1);
  const [during, expected] = [await take(steps, 1), await next()];
  await context.restore(saved);
  assert.deepEqual([during, await next({ context })], [expected, expected]);
});

test('a context frees what it holds', async (t) => {
  const session = await open(t, ort, GPT2);
  const inUse = async () => (await ort.memoryUsage()).cpuBytes;
  async function cycle() {
    const context = new GenerationContext(session);
    await take(generate(session, prompt, { context }), 40);
    const held = await inUse();
    await context.release();
    return [held, await inUse()];
  }
  await cycle();
  const [[held, after], [, later]] = [await cycle(), await cycle()];
  assert.ok(held > after && later <= after);
});

test("a merged decoder's context follows its encoder's output", async () => {
  const t5 = await openT5(ort, TINY_T5, {});
  const context = new GenerationContext(t5.decoder);
  for (const run of runsOf(TINY_T5)) {
    const feeds = await t5.encode(run.prompt);
    for (const count of [0, 7, 3, 20]) {
      const made = await take(generate(t5.decoder, [0, ...run.tokens.slice(0, count)], { feeds, context }), 7);
      assert.deepEqual(made, run.tokens.slice(count, count + 7));
    }
  }
  await t5.release();
});

describe('a saved context', () => {
  async function saved(t) {
    const session = await open(t, ort, GPT2);
    const context = new GenerationContext(session);
    await take(generate(session, prompt, { context }), 10);
    return { session, context, file: await context.save() };
  }

  test('moves between back ends', async (t) => {
    const both = [await openAdder(t, ort, {}, true), await openAdder(t, ort, ON_GPU, true)];
    for (let turn = 0; turn < 3; turn++) {
      const [from, to] = [both[turn % 2], both[1 - (turn % 2)]];
      assert.equal(await from.cost(countFrom(1, 3 * turn + 3)), 3);
      await to.context.restore((await from.context.save()).buffer);
    }
  });

  // The files are never written again. Padding takes the model past the part of a file that is hashed whole.
  test('of version 1 still opens', async (t) => {
    const padding = [0x32, 0x80, 0x80, 0x08, ...countFrom(0, 2 ** 17).map((i) => 32 + (i % 91))]; // a doc_string
    const file = Uint8Array.from([...readFileSync('tests/generation/context-v1.onnx'), ...padding]);
    const { context, cost } = await openAdder(t, ort, {}, true, file);
    await context.restore(readFileSync('tests/generation/context-v1.safetensors'));
    assert.deepEqual(context.tokens, countFrom(1, 20));
    assert.deepEqual([await cost(countFrom(1, 21)), await cost(countFrom(1, 6))], [1, 2]);
  });

  test('may be empty', async (t) => {
    const { session, context } = await saved(t);
    await context.restore(await new GenerationContext(session).save());
    assert.deepEqual(context.tokens, []);
    assert.deepEqual(await take(generate(session, prompt, { context }), 5), tokens.slice(0, 5));
  });

  test('is refused if it is damaged or of another model, and changes nothing', async (t) => {
    const { context, file } = await saved(t);
    const changed = (bytes, at) => bytes.map((byte, i) => byte ^ (i === at));
    const weights = readFileSync(GPT2);
    const retrained = Uint8Array.from(weights);
    const table = weights.lastIndexOf(Buffer.of(0x4a, 0x80, 0x24)) + 3; // the raw data of 48 by 24 floats
    retrained.fill(0, table, table + 96);
    const stranger = await new GenerationContext(await open(t, ort, retrained)).save();
    const newer = Buffer.from(Buffer.from(file).toString('latin1').replace('"version":"1"', '"version":"2"'), 'latin1');
    for (const [bad, cause] of [
      [stranger, /saved with another model/],
      [file.subarray(0, -1), /cut off or damaged at "states\/past_key_values/],
      [file.subarray(0, 40), /not a saved generation context, or it is cut off/],
      [changed(file, file.length - 9), /damaged: its checksum is wrong/],
      [newer, /not of version 1/],
      [readFileSync('tests/training/checkpoint-v1.safetensors'), /not a saved generation context/],
      [new Uint8Array(), /not a saved generation context/],
      ['context.safetensors', /must be a Uint8Array or an ArrayBuffer/],
    ]) {
      await assert.rejects(context.restore(bad), cause);
    }
    assert.deepEqual(await context.save(), file);
  });
});

test('a bad context or embedding is refused with its cause', async (t) => {
  const [gpt2, { session, settings }] = [await open(t, ort, GPT2), await openAdder(t, ort, {}, false)];
  const reals = (...dims) => new Tensor('float32', new Float32Array(dims.reduce((a, b) => a * b)), dims);
  const embedding = (embed) => [session, [1, 2], { ...settings(), embed }];
  assert.throws(() => new GenerationContext({}), /must be an InferenceSession/);
  for (const [parameters, cause] of [
    [[gpt2, prompt, { context: settings().context }], /context must be a GenerationContext of the same session/],
    [[gpt2, prompt, { context: {} }], /context must be/],
    [[gpt2, reals(1, 2, 24)], /embeddings are for a model that takes "inputs_embeds"/],
    [embedding(undefined), /need the embed option/],
    [embedding('table'), /embed must be an InferenceSession or a function/],
    [embedding(() => [0.5]), /the embeddings: expected a tensor/],
    [embedding(() => reals(1, 1, 1)), /too few embeddings for 2 tokens/],
    [embedding(() => reals(1, 3, 1)), /embeddings of shape \[1,3,1\] do not fit in \[1,2,1\]/],
    [embedding(() => new Tensor('int32', [1, 2], [2, 1])), /must be rows of reals, not int32/],
    [[session, [1, reals(1, 1, 2)], settings()], /embeddings of shape \[2\] do not fit/],
    [[session, reals(2, 1, 1), settings()], /embeddings of shape \[2,1,1\] must be \[1, length, size\]/],
  ]) {
    await assert.rejects(generate(...parameters).next(), cause);
  }
});
