// The trainer, on wasm and WebGPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { chooseDriver } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';
import { LINE, lineBatch } from '../training/behaviour.mjs';
import { CHECKS, isQuickOnGpu } from '../training/checks.mjs';
import { CURVES, openTrainer } from '../training/curves.mjs';
import { batchOf } from '../training/samples.mjs';

chooseDriver();
dunlin.env.wasm.numThreads = 2;

const [UNET] = Object.values(CURVES);
const reals = (dims, ...values) => ({ type: 'float32', dims, data: Float32Array.from(values) });

for (const [name, check] of CHECKS) {
  test(`wasm: ${name}`, (t) => check(t, 'wasm'));
  if (isQuickOnGpu(name)) test(`webgpu: ${name}`, (t) => check(t, 'webgpu'));
}

test("batch norm's scale and bias train, and its statistics do not", async (t) => {
  const { weightMetadata } = await openTrainer(t, 'unet', UNET.options);
  const first = weightMetadata.filter(({ name }) => /^down\.0\.[01]\./.test(name));
  assert.deepEqual(
    first.map(({ name, shape }) => `${name} ${shape}`),
    ['down.0.0.layer.weight 4,1,3,3', 'down.0.0.layer.bias 4', 'down.0.1.layer.weight 4', 'down.0.1.layer.bias 4'],
  );
});

test('frozen layers take no memory for gradients, and a release returns it all', async () => {
  const used = async () => (await dunlin.memoryUsage()).cpuBytes;
  const cost = async (trainable) => {
    const before = await used();
    const trainer = await dunlin.Trainer.create('tests/training/unet.onnx', { ...UNET.options, trainable });
    const { peakBytes } = await trainer.step(...batchOf(dunlin, UNET, 0));
    await trainer.release();
    return [peakBytes - before, (await used()) - before];
  };
  const [[head], [all], [, leaked]] = [await cost(['head.*']), await cost(['*']), await cost(['*'])];
  assert.ok(head < all / 2, `${head} bytes for the head, and ${all} for all`);
  assert.ok(leaked <= 0, `${leaked} bytes were left`);
});

test('an operator with no gradient is refused by name, unless only what follows it trains', async (t) => {
  const pair = reals([2], 1, 2);
  const rounding = model({
    inputs: { x: ['float32', [2]] },
    outputs: { y: ['float32', [2]] },
    weights: { early: pair, late: pair },
    nodes: [node('Mul', ['x', 'early'], ['a']), node('Round', ['a'], ['b']), node('Mul', ['b', 'late'], ['y'])],
  });
  await assert.rejects(openTrainer(t, rounding, { loss: 'mse' }), /\(Round\) has no gradient/);
  await openTrainer(t, rounding, { loss: 'mse', trainable: ['late'] });
});

/** y comes from `nodes`, which read a = x * w. */
const afterWeight = (nodes, inputs = {}) =>
  model({
    inputs: { x: ['float32', [2]], ...inputs },
    outputs: { y: ['float32'] },
    weights: { w: reals([2], 1, 2) },
    nodes: [node('Mul', ['x', 'w'], ['a']), ...nodes],
  });
const ports = (...names) => Object.fromEntries(names.map((name) => [name, ['float32']]));
const ONES = new dunlin.Tensor('float32', [1, 1]);

test('an operator with no gradient is refused in a branch when that is taken', async (t) => {
  const branch = (operator) => ({ outputs: ports('z'), nodes: [node(operator, ['a'], ['z'])] });
  const choice = node('If', ['flag'], ['y'], { then_branch: branch('Round'), else_branch: branch('Neg') });
  const trainer = await openTrainer(t, afterWeight([choice], { flag: ['bool', []] }), { loss: 'output' });
  const feeds = (flag) => ({ x: ONES, flag: new dunlin.Tensor('bool', [flag], []) });
  assert.deepEqual([...(await trainer.gradients(feeds(false))).w.data], [-0.5, -0.5]);
  await assert.rejects(trainer.step(feeds(true)), /\(Round\) has no gradient/);
  assert.deepEqual([...(await trainer.run(feeds(true))).y.data], [1, 2]);
});

test('an operator with no gradient is refused in a Scan, if a gradient would pass it', async (t) => {
  const scan = (...nodes) => {
    const body = { inputs: ports('state', 'item'), outputs: ports('next', 'emitted'), nodes };
    const first = node('ReduceSum', ['x'], ['first'], { keepdims: 0 });
    const bytes = afterWeight([first, node('Scan', ['first', 'a'], ['last', 'y'], { body, num_scan_inputs: 1 })]);
    return openTrainer(t, bytes, { loss: 'output' });
  };
  const refusal = /\(Floor\) has no gradient/;
  await assert.rejects(scan(node('Neg', ['state'], ['next']), node('Floor', ['item'], ['emitted'])), refusal);
  // These meet the weights, or the loss, only by way of the next step.
  await assert.rejects(scan(node('Neg', ['item'], ['next']), node('Floor', ['state'], ['emitted'])), refusal);
  await assert.rejects(scan(node('Floor', ['item'], ['next']), node('Neg', ['state'], ['emitted'])), refusal);

  const trainer = await scan(node('Floor', ['state'], ['next']), node('Mul', ['item', 'next'], ['emitted']));
  assert.deepEqual([...(await trainer.gradients({ x: ONES })).w.data], [1, 1]);
});

test('a product that quantises its input passes the gradient straight through', async (t) => {
  const quantising = model({
    domains: ['com.microsoft'],
    inputs: { x: ['float32', [1, 2]] },
    outputs: { y: ['float32'] },
    weights: {
      w: reals([2], 1, 2),
      codes: { type: 'int8', dims: [2, 1], data: Int8Array.of(1, 2) },
      scale: reals([], 1),
    },
    nodes: [
      node('Mul', ['x', 'w'], ['a']),
      node('com.microsoft.DynamicQuantizeMatMul', ['a', 'codes', 'scale'], ['y']),
    ],
  });
  const trainer = await openTrainer(t, quantising, { loss: 'output' });
  const { w } = await trainer.gradients({ x: new dunlin.Tensor('float32', [1, 1], [1, 2]) });
  assert.deepEqual([...w.data], [1, 2]);
});

test('quants that are used as bytes pass no gradient', async (t) => {
  const open = (...nodes) =>
    openTrainer(t, afterWeight([node('DynamicQuantizeLinear', ['a'], ['q', 's', 'z']), ...nodes]), { loss: 'output' });
  const refusal = /\(DynamicQuantizeLinear\) has no gradient/;
  await assert.rejects(open(node('Transpose', ['q'], ['y'])), refusal);
  await assert.rejects(open(node('Add', ['q', 'q'], ['sum']), node('Cast', ['sum'], ['y'], { to: 1 })), refusal);
  const trainer = await open(node('Transpose', ['q'], ['moved']), node('Cast', ['moved'], ['y'], { to: 1 }));
  assert.equal((await trainer.run({ x: ONES })).y.data[1], 255);
});

test('a file that lists its initializers as inputs exports none that has gone', async (t) => {
  const old = model({
    irVersion: 3,
    inputs: { x: ['float32', [2]], w: ['float32', [2]], ratio: ['float32', []], trains: ['bool', []] },
    outputs: { y: ['float32', [2]] },
    weights: { w: reals([2], 1, 2), ratio: reals([], 0.5), trains: { type: 'bool', dims: [], data: Uint8Array.of(1) } },
    nodes: [node('Mul', ['x', 'w'], ['a']), node('Dropout', ['a', 'ratio', 'trains'], ['y'])],
  });
  const session = await dunlin.InferenceSession.create(await (await openTrainer(t, old, { loss: 'mse' })).export());
  t.after(() => session.release());
  assert.deepEqual(session.inputNames, ['x']);
  assert.deepEqual([...(await session.run({ x: ONES })).y.data], [1, 2]);
});

test('a mask of infinities and the tables of a rotation are not weights', async (t) => {
  const table = reals([2, 1], 1, 0.5);
  const attending = model({
    domains: ['com.microsoft'],
    inputs: { x: ['float32', [1, 1, 6]], last: ['int32', [1]], total: ['int32', []] },
    outputs: { y: ['float32'] },
    weights: { cosines: table, sines: table, w: reals([2], 1, 2), mask: reals([2], 0, -Infinity) },
    nodes: [
      node('com.microsoft.GroupQueryAttention', ['x', '', '', '', '', 'last', 'total', 'cosines', 'sines'], ['a'], {
        num_heads: 1,
        kv_num_heads: 1,
        do_rotary: 1,
      }),
      node('Mul', ['a', 'w'], ['b']),
      node('Add', ['b', 'mask'], ['c']),
      node('Softmax', ['c'], ['y']),
    ],
  });
  const { weightMetadata } = await openTrainer(t, attending, { loss: 'mse' });
  assert.deepEqual(
    weightMetadata.map(({ name }) => name),
    ['w'],
  );
});

test('a wide unsigned label is not cut to 32 bits', async (t) => {
  const trainer = await openTrainer(t, LINE, { loss: 'cross-entropy' });
  const step = (type, labels) => trainer.step(lineBatch(0)[0], { target: new dunlin.Tensor(type, labels) });
  await assert.rejects(step('uint32', [0, 1, 2 ** 32 - 1, 0]), /index 4294967295/);
  await assert.rejects(step('uint64', [0, 1, 2 ** 32, 0]), /index 4294967296/);
});

test('bad options are refused with their names', async (t) => {
  const refused = [
    [{ loss: undefined }, /loss must be one of .*"dice"/],
    [{ learningRate: 0.1 }, /has no "learningRate"/],
    [{ optimizer: 'adam' }, /optimizer's name must be one of/],
    [{ optimizer: { name: 'adam', lr: 1 } }, /"adam" has no "lr"/],
    [{ optimizer: { name: 'adam', momentum: 0.9 } }, /"adam" has no "momentum"/],
    [{ optimizer: { name: 'adam', learningRate: -1 } }, /learningRate must be .* not -1/],
    [{ optimizer: { name: 'adam', betas: [0.9, 1] } }, /beta2 must be at least 0, and below 1/],
    [{ accumulation: 1.5 }, /accumulation must be a whole number/],
    [{ classAxis: 0 }, /classAxis cannot be 0/],
    [{ trainable: 'w' }, /trainable must be a list/],
    [{ trainable: ['w', 'v*'] }, /"v\*" matches no weight/],
    [{ trainable: [] }, /no weights to train/],
    [{ output: 'z' }, /no output "z"/],
    [{ output: 0 }, /: output must be a name/],
    [{ lora: {} }, /lora.rank must be/],
    [{ lora: { rank: 1, targets: ['b'] } }, /"b" matches no weight .* LoRA/],
  ];
  for (const [options, message] of refused) {
    await assert.rejects(openTrainer(t, LINE, { loss: 'mse', ...options }), message);
  }
});

test('a bad batch or checkpoint is refused, and changes nothing', async (t) => {
  const trainer = await openTrainer(t, LINE, { loss: 'mse' });
  const other = await openTrainer(t, LINE, { loss: 'mse', optimizer: { name: 'sgd' } });
  const [feeds, { target }] = lineBatch(0);
  const before = await trainer.save();
  await assert.rejects(trainer.step(feeds), /the target is missing/);
  await assert.rejects(trainer.step(feeds, target), /\{ target, mask \}/);
  await assert.rejects(trainer.step(feeds, { target, masks: target }), /has no "masks"/);
  await assert.rejects(trainer.step(feeds, { target: [1, 2] }), /the target: expected a tensor/);
  await assert.rejects(trainer.step(feeds, { target: feeds.x }), /target.*\[4,3\].*\[4,2\]/);
  await assert.rejects(trainer.step(feeds, { target, mask: feeds.x }), /mask.*\[4,3\]/);
  await assert.rejects(trainer.step({}, { target }), /input "x" is missing/);
  await assert.rejects(trainer.restore(LINE), /not a Dunlin checkpoint/);
  await assert.rejects(trainer.restore(new Uint8Array()), /not a Dunlin checkpoint/);
  await assert.rejects(trainer.restore(before.subarray(0, -1)), /cut off/);
  await assert.rejects(trainer.restore(await other.save()), /another optimizer/);
  const newer = Buffer.from(Buffer.from(before).toString('latin1').replace('"version":"1"', '"version":"2"'), 'latin1');
  await assert.rejects(trainer.restore(newer), /not of version 1/);
  assert.throws(() => Object.assign(trainer, { learningRate: Number.NaN }), /learningRate must be/);
  assert.deepEqual(await trainer.save(), before);
});
