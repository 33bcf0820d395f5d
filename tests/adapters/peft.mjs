// Dunlin beside PEFT, on the folders that tiny.py writes.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as dunlin from 'dunlin';
import * as ort from 'onnxruntime-web';
import { expectClose } from '../support/expect.mjs';

ort.env.wasm.numThreads = 1;
ort.env.logLevel = 'error';

export const LLAMA = 'tests/adapters/llama-int4-cpu';
export const HALF_LLAMA = 'tests/adapters/llama-fp16-webgpu';
export const FUSED = 'tests/adapters/phi3-on-llama';

export const expectedIn = (folder) => JSON.parse(readFileSync(`${folder}/expected.json`, 'utf8'));
export const filesIn = (folder) => [`${folder}/adapter_model.safetensors`, `${folder}/adapter_config.json`];
export const longs = (rows) => new dunlin.Tensor('int64', rows.flat(), [rows.length, rows[0].length]);

/** A float16 model rounds its logits and its tables. */
const toleranceOf = ({ model }) => (model.includes('fp16') ? 4e-3 : 1e-4);

/** Otherwise a session rounds the activations of a 4-bit layer to 8 bits, and PEFT does not. */
export async function open(t, Class, model, options) {
  const opened = await Class.create(model, { precision: 'exact', ...options });
  t.after(() => opened.release());
  return opened;
}

export function batchOf({ labels, ...rows }) {
  const feeds = Object.fromEntries(Object.entries(rows).map(([name, values]) => [name, longs(values)]));
  return [feeds, labels && { target: longs(labels) }];
}

/** All that a session needs for a first prompt. */
export function feedsOf({ Tensor }, session, prompt) {
  const feedFor = ({ name, type, shape }) => {
    const row = { input_ids: prompt, attention_mask: prompt.map(() => 1) }[name];
    if (row) return new Tensor(type, row, [1, row.length]);
    return new Tensor(type, type === 'float16' ? new Uint16Array() : [], [1, shape[1], 0, 16]);
  };
  return Object.fromEntries(session.inputMetadata.map((input) => [input.name, feedFor(input)]));
}

function fromHalf(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  return (bits >> 15 ? -1 : 1) * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

export function lastLogits({ logits: { data, dims } }) {
  return Array.from(data.slice(-dims.at(-1)), data instanceof Uint16Array ? fromHalf : Number);
}

export async function tokensOf(session, { prompt, tokens }, options) {
  const made = [];
  for await (const token of dunlin.generate(session, prompt, { maxTokens: tokens.length, ...options }))
    made.push(token);
  return made;
}

export async function expectAnswers(session, expected, options) {
  const seen = [];
  const tokens = await tokensOf(session, expected, { ...options, processLogits: (row) => void seen.push([...row]) });
  expectClose(seen[0], expected.logits, toleranceOf(expected));
  assert.deepEqual(tokens, expected.tokens);
}

/** Gives the trainer, once it has taken PEFT's steps. */
export async function followPeft(t, expected, provider) {
  const options = { ...expected.options, executionProviders: [provider] };
  const trainer = await open(t, dunlin.Trainer, expected.model, options);
  let largest = 0;
  for (const [step, batch] of expected.batches.entries()) {
    const { loss } = await trainer.step(...batchOf(batch));
    largest = Math.max(largest, Math.abs(loss - expected.losses[step]));
    assert.ok(largest < 1e-3, `step ${step}: the loss is ${loss}, and PEFT's is ${expected.losses[step]}`);
  }
  t.diagnostic(`within ${largest.toExponential(1)} of PEFT, from ${expected.losses[0]} to ${expected.losses.at(-1)}`);
  const outputs = await trainer.run({ input_ids: longs([expected.prompt]) });
  expectClose(lastLogits(outputs), expected.logits, 10 * toleranceOf(expected));
  return trainer;
}

/** The export must give the trainer's logits in Dunlin. onnxruntime rounds more, so it need only come near. */
export async function checkExport(t, trainer, expected) {
  const [bytes, { prompt }] = [await trainer.export(), expected];
  const logits = lastLogits(await trainer.run({ input_ids: longs([prompt]) }));
  for (const [engine, tolerance] of [
    [dunlin, toleranceOf(expected)],
    [ort, 0.03],
  ]) {
    const session = await open(t, engine.InferenceSession, bytes);
    expectClose(lastLogits(await session.run(feedsOf(engine, session, prompt))), logits, tolerance);
  }
}

/** One session goes from PEFT's adapter to another, and back to the model's own answers. */
export async function swapAdapters(t, provider) {
  const [trained, fused] = [LLAMA, FUSED].map(expectedIn);
  const [plain] = expectedIn(trained.model.replace('/model.onnx', ''));
  const options = { executionProviders: [provider] };
  const [session, other] = [
    await open(t, dunlin.InferenceSession, trained.model, options),
    await open(t, dunlin.InferenceSession, trained.model, options),
  ];
  await session.setAdapter(...filesIn(LLAMA));
  await expectAnswers(session, trained);
  assert.deepEqual(await tokensOf(other, plain), plain.tokens);

  // The run waits for the adapter, although nothing awaits that.
  const swapping = session.setAdapter(...filesIn(FUSED));
  expectClose(lastLogits(await session.run(feedsOf(dunlin, session, fused.prompt))), fused.logits, 1e-4);
  await swapping;
  await assert.rejects(session.setAdapter('tests/adapters/absent.safetensors'), /absent\.safetensors/);
  await assert.rejects(session.setAdapter(new Uint8Array(20)), /not a safetensors file/);
  await expectAnswers(session, fused);
  await session.setAdapter(null);
  assert.deepEqual(await tokensOf(session, plain), plain.tokens);
}
