// LoRA on quantised and float16 models, and adapters in sessions.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { checkFormat, FORMATS, fileOf, TRANSFORMER } from '../adapters/formats.mjs';
import { checkMemory, STORAGES } from '../adapters/memory.mjs';
import * as peft from '../adapters/peft.mjs';
import { expectClose } from '../support/expect.mjs';
import { chooseDriver } from '../support/gpu.mjs';

chooseDriver();
dunlin.env.wasm.numThreads = 2;

const { InferenceSession, Trainer } = dunlin;
const { expectedIn, filesIn, longs, open } = peft;
const EXPECTED = expectedIn(peft.LLAMA);
const [WEIGHTS, CONFIG] = filesIn(peft.LLAMA).map((file) => readFileSync(file));

const openTrainer = (t, options, model = EXPECTED.model) =>
  open(t, Trainer, model, { ...EXPECTED.options, ...options });

for (const folder of [peft.LLAMA, peft.HALF_LLAMA]) {
  test(`${folder} follows PEFT, and a session and an export then answer as the trainer does`, async (t) => {
    const expected = expectedIn(folder);
    const trainer = await peft.followPeft(t, expected, 'wasm');
    const session = await open(t, InferenceSession, expected.model);
    await session.setAdapter((await trainer.saveAdapter()).weights);
    await peft.expectAnswers(session, expected);
    await peft.checkExport(t, trainer, expected);
  });
}

test('a session swaps adapters', (t) => peft.swapAdapters(t, 'wasm'));

test('under the proxy, a session swaps adapters and a trainer saves the same one', async (t) => {
  const save = async () => (await openTrainer(t)).saveAdapter();
  const expected = await save();
  dunlin.env.wasm.proxy = true;
  t.after(() => Object.assign(dunlin.env.wasm, { proxy: false }));
  await peft.swapAdapters(t, 'wasm');
  assert.deepEqual(await save(), expected);
});

for (const [name, format] of Object.entries(FORMATS)) {
  test(`LoRA trains the format ${name}`, (t) => checkFormat(t, fileOf(name), format, 'wasm'));
}

for (const storage of Object.keys(STORAGES)) {
  test(`a step holds no expanded copy of ${storage} weights`, (t) => checkMemory(t, storage, 'wasm'));
}

test('a gradient that float16 could not hold passes through float16 layers', async (t) => {
  const { model, options } = expectedIn(peft.HALF_LLAMA);
  const [trainer, input_ids] = [await open(t, Trainer, model, options), longs([EXPECTED.prompt])];
  const gradientsAt = async (weight) => {
    const mask = new dunlin.Tensor('float32', [0, 0, 0, 0, weight], input_ids.dims);
    return Object.values(await trainer.gradients({ input_ids }, { mask })).flatMap(({ data }) =>
      Array.from(data, (value) => value / weight),
    );
  };
  expectClose(await gradientsAt(2 ** -40), await gradientsAt(1));
});

test('scales never train', async (t) => {
  const models = [EXPECTED.model, ...Object.keys(FORMATS).map(fileOf)];
  for (const model of models) {
    const names = (await open(t, Trainer, model, { loss: 'mse' })).weightMetadata.map(({ name }) => name);
    assert.ok(names.length && !names.some((name) => /scale|absmax|zero_point/.test(name)), `${model}: ${names}`);
  }
});

test("the config is PEFT's, and names the parts of a fused projection unless the whole is asked for", async (t) => {
  const configFor = async (targets) =>
    (await (await openTrainer(t, { lora: { rank: 3, alpha: 0.1, targets } })).saveAdapter()).config;
  const inLayer = (...names) => names.map((name) => `model.layers.1.self_attn.${name}`);
  assert.deepEqual(await configFor(['layers.1.self_attn']), {
    peft_type: 'LORA',
    r: 3,
    lora_alpha: 0.1,
    target_modules: inLayer('q_proj', 'k_proj', 'v_proj', 'o_proj'),
  });
  assert.deepEqual((await configFor(['1.self_attn.qkv_proj'])).target_modules, inLayer('qkv_proj'));
});

test('a trainer saves no adapter that would leave out what it has learnt', async (t) => {
  const save = async (options) => (await openTrainer(t, options)).saveAdapter();
  await assert.rejects(save({ lora: undefined }), /does not use LoRA/);
  await assert.rejects(save({ trainable: ['*layernorm*'] }), /would leave out the other weights/);
});

test('the causal loss refuses labels of another shape, and padding on the left', async (t) => {
  const [trainer, input_ids] = [await openTrainer(t), longs([[3, 4, 5]])];
  await assert.rejects(trainer.step({ input_ids }, { target: longs([[4, 5]]) }), /shape of input_ids, \[1,3\]/);
  await assert.rejects(trainer.step({ input_ids, attention_mask: longs([[0, 1, 1]]) }), /padding must be on the right/);
  await assert.rejects(trainer.step({}), /input_ids must be/);
});

/** The adapter with some text of its header changed. */
function edited(from, to) {
  assert.equal(from.length, to.length);
  return Buffer.from(WEIGHTS.toString('latin1').replaceAll(from, to), 'latin1');
}

test('an adapter that would give a wrong answer is refused, with the cause', async (t) => {
  const [session, config] = [await open(t, InferenceSession, EXPECTED.model), JSON.parse(CONFIG)];
  await session.setAdapter(new Blob([WEIGHTS]), new Blob([CONFIG]));
  const refusals = [
    [WEIGHTS, undefined, /give its adapter_config\.json/],
    [WEIGHTS, WEIGHTS, /the adapter's config: .*JSON/s],
    [WEIGHTS, {}, /positive lora_alpha/],
    [WEIGHTS, { ...config, use_dora: true }, /"use_dora": true is not supported/],
    [WEIGHTS, { ...config, alpha_pattern: { q_proj: 2 } }, /alpha_pattern/],
    [WEIGHTS, { ...config, init_lora_weights: 'pissa' }, /pissa/],
    [WEIGHTS.subarray(0, -1), config, /cut off or damaged/],
    [edited('layers.1', 'layers.7'), config, /no layer "model\.layers\.7\./],
    [edited('1.self_attn.q_proj.lora_B', '1.self_attn.x_proj.lora_B'), config, /lacks ".*q_proj\.lora_B/],
    [edited('1.self_attn.q_proj.lora_', '1.self_attn.q_proj.dora_'), config, /only LoRA's factors/],
    [edited('[2,128]', '[128,2]'), config, /damaged at ".*down_proj/],
    [await (await openTrainer(t)).save(), undefined, /a trainer's checkpoint/],
    [7, undefined, /an adapter's file must be/],
  ];
  for (const [file, given, cause] of refusals) await assert.rejects(session.setAdapter(file, given), cause);
  await peft.expectAnswers(session, EXPECTED);

  const smaller = await open(t, InferenceSession, 'tests/generation/tiny-qwen3-int4-cpu/model.onnx');
  await assert.rejects(smaller.setAdapter(WEIGHTS, config), /for another model: .* but the layer's weights are \[/);
  const unrelated = await open(t, InferenceSession, TRANSFORMER.original);
  await assert.rejects(unrelated.setAdapter(WEIGHTS, config), /for another model: this one has no layer/);
});

test('a context reuses no cache that another adapter made', async (t) => {
  const session = await open(t, InferenceSession, EXPECTED.model);
  const context = new dunlin.GenerationContext(session);
  await peft.tokensOf(session, EXPECTED, { context });
  await session.setAdapter(WEIGHTS, CONFIG);
  await peft.expectAnswers(session, EXPECTED, { context });
});

test('swapping adapters leaks nothing', async (t) => {
  const session = await open(t, InferenceSession, EXPECTED.model);
  const usedAfterSwap = async () => {
    await session.setAdapter(WEIGHTS, CONFIG);
    await peft.expectAnswers(session, EXPECTED);
    return (await dunlin.memoryUsage()).cpuBytes;
  };
  assert.equal(await usedAfterSwap(), await usedAfterSwap());
});
