// generate's options and errors, on wasm.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as ort from 'dunlin';
import { checkGpt2, checkT5, TINY_GPT2, TINY_T5, take } from '../generation/decoding.mjs';
import { model, node } from '../support/onnx.mjs';

const { generate, InferenceSession, Tensor } = ort;
ort.env.wasm.numThreads = 1;
const runsOf = (folder) => JSON.parse(readFileSync(`${folder}/expected.json`));
const [{ prompt, tokens }, other] = runsOf(TINY_GPT2);
const openGpt2 = () => InferenceSession.create(`${TINY_GPT2}/model.onnx`);

/** A decoder with no cache, whose logits after token i are rows[i]. */
function lookup(rows, { input = 'input_ids', output = 'logits', more } = {}) {
  const table = { type: 'float32', dims: [rows.length, rows[0].length], data: Float32Array.from(rows.flat()) };
  const inputs = { [input]: ['int32', [1, 'length']], ...more };
  const nodes = [node('Gather', ['table', input], [output])];
  return InferenceSession.create(model({ inputs, outputs: { [output]: ['float32'] }, weights: { table }, nodes }));
}

test("tiny T5 and GPT-2 give onnxruntime's tokens", async () => {
  await checkT5(ort, TINY_T5, {}, runsOf(TINY_T5));
  await checkGpt2(ort, TINY_GPT2, {}, runsOf(TINY_GPT2));
});

test('it ends with a stop token, or at the limit', async () => {
  const session = await openGpt2();
  const stop = tokens.find((token) => token !== tokens[0]);
  const stopped = await take(generate(session, BigInt64Array.from(prompt, BigInt), { stopTokens: [BigInt(stop)] }));
  assert.deepEqual(stopped, tokens.slice(0, tokens.indexOf(stop) + 1));
  assert.deepEqual(await take(generate(session, prompt, { maxTokens: 0 })), []);
});

test("beside decoder_input_ids, input_ids and attention_mask are the encoder's", async () => {
  const row = ['int32', [1, 'n']];
  const table = { type: 'float32', dims: [3, 3], data: Float32Array.of(1, 0, 0, 0, 1, 0, 0, 0, 1) };
  const session = await InferenceSession.create(
    model({
      inputs: { input_ids: row, attention_mask: row, decoder_input_ids: ['int32', [1, 'length']] },
      outputs: { logits: ['float32'] },
      weights: { table },
      nodes: [
        node('Mul', ['input_ids', 'attention_mask'], ['source']),
        node('Gather', ['table', 'source'], ['logits']),
      ],
    }),
  );
  const feeds = { input_ids: new Tensor('int32', [2], [1, 1]), attention_mask: new Tensor('int32', [1], [1, 1]) };
  assert.deepEqual(await take(generate(session, [0], { feeds }), 2), [2, 2]);
  await assert.rejects(generate(session, [0]).next(), /input "input_ids" is missing/);
});

test('the logits may change type between steps', async () => {
  const branch = (type, data) => ({
    outputs: { row: [type] },
    weights: { row: { type, dims: [3], data } },
    nodes: [],
  });
  const session = await InferenceSession.create(
    model({
      inputs: { input_ids: ['int32', [1, 'length']] },
      outputs: { logits: ['undefined'] },
      weights: { one: { type: 'int64', dims: [], data: BigInt64Array.of(1n) } },
      nodes: [
        node('Size', ['input_ids'], ['length']),
        node('Equal', ['length', 'one'], ['first']),
        node('If', ['first'], ['logits'], {
          then_branch: branch('float64', Float64Array.of(0, 1, 0)),
          else_branch: branch('float32', Float32Array.of(0, 0, 1)),
        }),
      ],
    }),
  );
  assert.deepEqual(await take(generate(session, [0]), 2), [1, 2]);
});

test('generations on one session may interleave', async () => {
  const session = await openGpt2();
  const both = [prompt, other.prompt].map((start) => take(generate(session, start), 40));
  assert.deepEqual(await Promise.all(both), [tokens, other.tokens]);
});

test('draws follow the temperature, then top-k, then top-p', async () => {
  const odds = [0.1, 0.4, 0, 0.2, 0.3];
  const session = await lookup(odds.map(() => odds.map(Math.log)));
  const cases = [
    [{ temperature: 1 }, odds],
    [{ temperature: 0.5 }, odds.map((p) => p ** 2)],
    [{ topK: 3 }, [0, 4, 0, 2, 3]],
    [{ topK: 99 }, odds],
    [{ topP: 0.65 }, [0, 4, 0, 0, 3]],
    [{ topP: 0.75 }, [0, 4, 0, 2, 3]],
    [{ topK: 3, topP: 0.75 }, [0, 4, 0, 0, 3]],
    [{ topK: 1 }, [0, 1, 0, 0, 0]],
    [{ temperature: 1e-60 }, [0, 1, 0, 0, 0]],
    [{ temperature: 0, topK: 3 }, [0, 1, 0, 0, 0]],
  ];
  const count = 600;
  for (const [options, weights] of cases) {
    const drawn = await take(generate(session, [0], { ...options, seed: 1 }), count);
    const total = weights.reduce((sum, weight) => sum + weight);
    for (const [token, weight] of weights.entries()) {
      const [p, seen] = [weight / total, drawn.filter((found) => found === token).length];
      const deviation = Math.sqrt(count * p * (1 - p));
      assert.ok(Math.abs(seen - count * p) <= 4 * deviation, `${JSON.stringify(options)}: ${seen} of token ${token}`);
    }
  }
});

test('equal seeds give equal draws, and none gives fresh ones', async () => {
  const session = await openGpt2();
  const draw = (seed) => take(generate(session, prompt, { temperature: 3, seed }), 30);
  assert.deepEqual(await draw(-7), await draw(-7));
  assert.notDeepEqual(await draw(7), await draw(7 + 2 ** 32));
  assert.notDeepEqual(await draw(), await draw());
});

test('a timer can abort it, although no step waits', async () => {
  const session = await lookup([[1]]);
  await assert.rejects(take(generate(session, [0], { signal: AbortSignal.timeout(20) })), { name: 'AbortError' });
  await assert.rejects(generate(session, [0], { signal: AbortSignal.abort() }).next(), { name: 'AbortError' });
});

test('its caches are freed when it is left, when it fails, and with the session', async () => {
  const session = await openGpt2();
  const inUse = async () => (await ort.memoryUsage()).cpuBytes;
  const overrun = () => assert.rejects(take(generate(session, prompt)), /index 64 is out of range/);
  await overrun();
  await take(generate(session, prompt), 9);
  const before = await inUse();
  await overrun();
  await take(generate(session, prompt), 9);
  assert.ok((await inUse()) <= before); // other tests' sessions may have been collected

  const unfinished = generate(session, prompt);
  await unfinished.next();
  await session.release();
  await assert.rejects(unfinished.next(), /has been released/);
});

test('a bad call is refused with its cause', async () => {
  const session = await openGpt2();
  const calls = [
    [[{}, prompt], /must be an InferenceSession/],
    [[session, 'text'], /the prompt must be a list of tokens/],
    [[session, []], /at least one token/],
    [[session, [1.5]], /each token of the prompt must be a whole number from 0, not 1.5/],
    [[session, [-1]], /not -1/],
    [[session, [48]], /index 48 is out of range/],
    [[session, prompt, { stopTokens: 1 }], /stopTokens must be a list/],
    [[session, prompt, { maxTokens: -1 }], /maxTokens must be/],
    [[session, prompt, { temperature: '1' }], /temperature must be .* not "1"/],
    [[session, prompt, { topK: 0 }], /topK must be/],
    [[session, prompt, { topP: 1.5 }], /topP must be/],
    [[session, prompt, { seed: 0.5 }], /seed must be/],
    [[session, prompt, { max_new_tokens: 5 }], /has no "max_new_tokens"/],
    [[session, prompt, { signal: new AbortController() }], /signal must be an AbortSignal/],
    [[session, prompt, { feeds: { x: new Tensor('int64', [1]) } }], /no input "x"/],
    [[session, prompt, { feeds: { attention_mask: new Tensor('int64', [1], [1, 1]) } }], /generate fills it/],
    [[await InferenceSession.create(`${TINY_T5}/decoder_model_merged.onnx`), [0]], /input "encoder_.*" is missing/],
    [[await lookup([[1]], { input: 'x' }), [0]], /no input "input_ids"/],
    [[await lookup([[1]], { output: 'y' }), [0]], /no output "logits"/],
    [[await lookup([[1]], { more: { 'past_key_values.0.key': ['float32', [1, 2, 'n', 4]] } }), [0]], /"present.0.key"/],
    [[await lookup([[1, Number.NaN]]), [0]], /no finite maximum/],
    [[await lookup([[-Infinity, -Infinity]]), [0], { topK: 2 }], /no finite maximum/],
  ];
  for (const [parameters, cause] of calls) await assert.rejects(generate(...parameters).next(), cause);
});
