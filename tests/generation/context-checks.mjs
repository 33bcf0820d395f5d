// What must hold of contexts and embeddings on every back end. `ort` is the package, and `options` the session's.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { expectClose } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { take } from './decoding.mjs';

export const runsOf = (folder) => JSON.parse(readFileSync(`${folder}/expected.json`));
export const countFrom = (first, count) => Array.from({ length: count }, (_, i) => first + i);

export async function open(t, ort, source, options) {
  const session = await ort.InferenceSession.create(source, options);
  t.after(() => session.release());
  return session;
}

/** The logits from which the token after a prompt is chosen. */
export async function logitsAfter(ort, session, prompt, options) {
  let seen;
  const processLogits = (logits) => {
    seen = [...logits];
  };
  await take(ort.generate(session, prompt, { ...options, processLogits }), 1);
  return seen;
}

/**
 * A decoder whose embeddings are single numbers, and whose logits are their sum by its cache, their sum by its recurrent
 * state if it has one, and a fed number. Its states have transformers.js's names.
 */
export function adder(isRecurrent) {
  const [cache, state] = [
    ['float32', ['batch', 2, 'length', 1]],
    ['float32', ['batch', 1, 1]],
  ];
  const longs = (...values) => ({ type: 'int64', dims: [values.length], data: BigInt64Array.from(values, BigInt) });
  const recurrence = [
    node('ReduceSum', ['inputs_embeds'], ['added']),
    node('Add', ['past_recurrent.0', 'added'], ['present_recurrent.0']),
  ];
  return model({
    inputs: {
      inputs_embeds: ['float32', ['batch', 'tokens', 1]],
      'past_key_values.0.key': cache,
      ...(isRecurrent && { 'past_recurrent.0': state }),
      constant: state,
    },
    outputs: { logits: ['float32'], 'present.0.key': cache, ...(isRecurrent && { 'present_recurrent.0': state }) },
    weights: { axis: longs(1), single: longs(1, 1, 1) },
    nodes: [
      node('Unsqueeze', ['inputs_embeds', 'axis'], ['head']),
      node('Add', ['head', 'head'], ['doubled']),
      node('Concat', ['head', 'doubled'], ['rows'], { axis: 1 }),
      node('Concat', ['past_key_values.0.key', 'rows'], ['present.0.key'], { axis: 2 }),
      node('ReduceSum', ['present.0.key'], ['total']),
      node('Reshape', ['total', 'single'], ['sum']),
      ...(isRecurrent ? recurrence : []),
      node('Concat', ['sum', isRecurrent ? 'present_recurrent.0' : 'constant', 'constant'], ['logits'], { axis: 2 }),
    ],
  });
}

/** An adder with a context. `cost` checks its answer for a prompt, and gives how many tokens it had to embed. */
export async function openAdder(t, ort, options, isRecurrent, file = adder(isRecurrent)) {
  const session = await open(t, ort, file, options);
  const context = new ort.GenerationContext(session);
  let embedded = 0;
  const embed = (tokens) => {
    embedded += tokens.length;
    return new ort.Tensor('float32', tokens, [1, tokens.length, 1]);
  };
  const settings = (constant = 0) => ({
    context,
    embed,
    feeds: { constant: new ort.Tensor('float32', [constant], [1, 1, 1]) },
  });
  async function cost(prompt, constant = 0) {
    embedded = 0;
    const sum = prompt.flatMap((item) => (item.data ? [...item.data] : item)).reduce((a, b) => a + b);
    const logits = await logitsAfter(ort, session, prompt, settings(constant));
    assert.deepEqual(logits, [3 * sum, isRecurrent ? sum : constant, constant]);
    return embedded;
  }
  return { session, context, settings, cost };
}

export function testContexts(ort, label, options) {
  const { generate, Tensor } = ort;

  test(`a cache is cropped to any prefix, ${label}`, async (t) => {
    const { context, cost } = await openAdder(t, ort, options, false);
    const first = countFrom(1, 70);
    assert.equal(await cost(first.slice(0, 40)), 40);
    assert.equal(await cost(first.slice(0, 41)), 1);
    assert.equal(await cost(first), 29);
    assert.deepEqual(context.tokens, first);
    assert.equal(await cost(first), 1, 'made again');
    assert.equal(await cost([...first.slice(0, 20), 7, 7]), 2, 'edited');
    assert.equal(await cost([1, 9]), 1);
    assert.equal(await cost([2, 9]), 2);
    assert.equal(await cost([2, 9, 4], 5), 3, 'other feeds');
    assert.equal(await cost([2, 9, 4, 4], 5), 1, 'equal feeds');
  });

  test(`a recurrent state is computed again from a checkpoint, ${label}`, async (t) => {
    const { context, cost } = await openAdder(t, ort, options, true);
    const all = countFrom(1, 100);
    assert.equal(await cost(all.slice(0, 40)), 40);
    assert.equal(await cost(all), 60);
    assert.equal(await cost(all), 16, 'made again');
    assert.equal(await cost([...all.slice(0, 96), 0]), 13, "without the prompt's last tokens");

    const saved = await context.save();
    assert.equal(await cost([...all.slice(0, 45), 0]), 6, 'the last turn, edited');
    assert.equal(await cost([...all.slice(0, 30), 0]), 7, 'the one before');
    assert.equal(await cost([...all.slice(0, 5), 0]), 6, 'before any checkpoint');

    await context.restore(saved);
    assert.deepEqual(context.tokens, [...all.slice(0, 96), 0]);
    assert.equal(await cost([...all.slice(0, 96), 0, 3]), 1, 'restored');
    assert.equal(await cost(all), 16, 'from the checkpoint that was saved');
  });

  test(`a context outlasts a break, an abort and an error, ${label}`, async (t) => {
    const { session, context, settings, cost } = await openAdder(t, ort, options, true);
    const prompt = [1, 2, 3];
    const run = (more) => generate(session, prompt, { ...settings(), ...more });
    const goesOn = async (count) => {
      assert.equal(context.tokens.length, count);
      assert.equal(await cost([...context.tokens, 5]), 1);
    };
    await take(run(), 4);
    await goesOn(6);

    const controller = new AbortController();
    const processLogits = (_, tokens) => tokens.length === 5 && controller.abort();
    await assert.rejects(take(run({ signal: controller.signal, processLogits })), { name: 'AbortError' });
    await goesOn(5);

    await assert.rejects(take(run({ processLogits: () => Promise.reject(new Error('mine')) })), /mine/);
    await goesOn(3);
    await assert.rejects(take(run({ processLogits: (logits) => logits.fill(Number.NaN) })), /no finite maximum/);
    await goesOn(3);
    await assert.rejects(
      take(run({ embed: () => new Tensor('float32', new Float32Array(6), [3, 2]) })),
      /inputs_embeds/,
    );
    await goesOn(4);
  });

  test(`embeddings may stand in a prompt, and are known again, ${label}`, async (t) => {
    const { session, context, settings, cost } = await openAdder(t, ort, options, false);
    const rows = (...values) => new Tensor('float32', values, [1, values.length, 1]);
    assert.equal(await cost([1, 2, rows(0.5, 0.25), 3]), 3);
    assert.deepEqual(context.tokens.map(Math.sign), [1, 1, -1, -1, 1]);
    assert.equal(await cost([1, 2, rows(0.5, 0.25), 3, 4]), 1);
    assert.equal(await cost([1, 2, rows(0.5, 0.75), 3, 4]), 2);
    const half = new Tensor('float16', Uint16Array.of(0x3800, 0x4000), [1, 2, 1]);
    assert.deepEqual(await logitsAfter(ort, session, half, { ...settings(), embed: undefined }), [7.5, 0, 0]);
  });

  test(`a context and its generation end with the session, ${label}`, async (t) => {
    const { session, context, settings } = await openAdder(t, ort, options, true);
    const unfinished = generate(session, [1, 2], settings());
    await unfinished.next();
    await session.release();
    await assert.rejects(unfinished.next(), /session has been released/);
    await assert.rejects(context.save(), /session has been released/);
    await context.release();
  });
}

/** One of the builder's files must give onnxruntime's tokens and logits, from nothing and through a context. */
export function testFamily(ort, name, provider) {
  test(`${name} generates on ${provider}, with a context too`, async (t) => {
    const folder = `tests/generation/tiny-${name}`;
    const tolerance = name.endsWith('cpu') ? 1e-4 : 4e-3; // the others are in float16
    const session = await open(t, ort, `${folder}/model.onnx`, { executionProviders: [provider] });
    const { prompt, tokens, firstLogits, lastLogits } = runsOf(folder).at(-1); // longer than any window
    const context = new ort.GenerationContext(session);
    const follow = (count, wanted) =>
      take(ort.generate(session, [...prompt, ...tokens.slice(0, count)], { context }), wanted);

    assert.deepEqual(await take(ort.generate(session, prompt), tokens.length), tokens);
    assert.deepEqual(await follow(0, 5), tokens.slice(0, 5));
    assert.deepEqual(await follow(11, 4), tokens.slice(11, 15), 'a later turn');
    assert.deepEqual(await follow(11, 4), tokens.slice(11, 15), 'made again');

    await context.restore(await context.save());
    const whole = [...prompt, ...tokens.slice(0, -1)];
    expectClose(await logitsAfter(ort, session, whole, { context }), lastLogits, tolerance);
    await logitsAfter(ort, session, [...whole.slice(0, -6), 2, 2, 2], { context });
    expectClose(await logitsAfter(ort, session, whole, { context }), lastLogits, tolerance);
    expectClose(await logitsAfter(ort, session, prompt, { context }), firstLogits, tolerance);
  });
}

export const FAMILIES = ['llama', 'qwen3', 'gemma3', 'lfm2', 'qwen3.5', 'gpt-oss'];
export const BUILDER_FILES = FAMILIES.flatMap((family) => [`${family}-int4-cpu`, `${family}-int4-webgpu`]);

/** The builder's Qwen3.5 without its embeddings, given a picture's among the tokens. */
export function testVision(ort, provider) {
  test(`a picture's embeddings take their positions on ${provider}, and are kept by a context`, async (t) => {
    const [folder, options] = ['tests/generation/tiny-vision', { executionProviders: [provider] }];
    const { before, picture, after, tokens, lastLogits } = runsOf(folder);
    const session = await open(t, ort, `${folder}/model.onnx`, options);
    const embed = await open(t, ort, `${folder}/embed_tokens.onnx`, {
      ...options,
      preferredOutputLocation: 'gpu-buffer',
    });
    const promptWith = (dims) => [...before, new ort.Tensor('float32', picture.data, dims), ...after];
    const context = new ort.GenerationContext(session);
    const prompt = promptWith(picture.dims);
    assert.deepEqual(await take(ort.generate(session, prompt, { embed, context }), 6), tokens.slice(0, 6));

    const run = t.mock.method(embed, 'run');
    const answer = tokens.slice(0, -1);
    expectClose(await logitsAfter(ort, session, [...prompt, ...answer], { embed, context }), lastLogits, 1e-4);
    assert.deepEqual(
      run.mock.calls.flatMap((call) => Array.from(call.arguments[0].input_ids.data, Number)),
      answer.slice(5),
    );

    const inLine = [...promptWith([1, picture.dims[1] * picture.dims[2], picture.dims[3]]), ...answer];
    const otherLogits = await logitsAfter(ort, session, inLine, { embed, context });
    assert.throws(() => expectClose(otherLogits, lastLogits, 1e-3), /relative error/);
  });
}
