// Which weights a trainer takes from PyTorch's exports, what it says of them, and its modes and losses.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { model, node } from '../support/onnx.mjs';
import { LINE, lineBatch } from '../training/behaviour.mjs';
import { checkExport, openTrainer } from '../training/curves.mjs';
import { exportsIn, FIXTURES, followExport, openExport } from '../training/exports.mjs';

dunlin.env.wasm.numThreads = 1;

const open = (t, name, options) => openExport(t, FIXTURES, name, options);
const trainedPaths = ({ initializers }) => initializers.flatMap(({ path, trains }) => (trains ? path : [])).sort();
const reasonFor = ({ initializers }, name) => initializers.find((each) => each.name === name).reason;
const oldCheckpoint = (name) => readFileSync(`tests/training/first-release/${name}.safetensors`);

for (const name of exportsIn(FIXTURES)) test(`${name} follows PyTorch`, (t) => followExport(t, FIXTURES, name));

for (const exporter of ['script', 'dynamo']) {
  test(`patterns match module paths, from the ${exporter} exporter`, async (t) => {
    const picked = async (options) => trainedPaths((await open(t, `repeated_rows-${exporter}`, options)).trainer);
    const other = ['other.0.bias', 'other.0.weight', 'other.1.bias', 'other.1.weight'];
    assert.deepEqual(await picked({ trainable: ['*other.0*'] }), other.slice(0, 2));
    assert.deepEqual(await picked({ trainable: ['other'] }), other);
    assert.deepEqual(await picked({ frozen: ['shared'] }), other);
    assert.deepEqual(await picked({ trainable: ['1.weight'] }), ['other.1.weight', 'shared.1.weight']);
    assert.deepEqual(await picked({ trainable: ['other'], frozen: ['bias'] }), ['other.0.weight', 'other.1.weight']);
    await assert.rejects(picked({ frozen: ['othe'] }), /"othe" matches no initializer to freeze/);
  });

  test(`LoRA adapts one of two layers that the ${exporter} exporter merged`, async (t) => {
    const { trainer, batch } = await open(t, `repeated_rows-${exporter}`, { lora: { rank: 2, targets: ['other.0'] } });
    const adapted = trainer.initializers.filter(({ reason }) => reason === 'LoRA adapts it');
    assert.deepEqual(
      adapted.map(({ path }) => path),
      ['other.0.weight'],
    );
    for (let step = 0; step < 3; step++) await trainer.step(...batch(step));
    await checkExport(trainer, batch(0)[0]);
  });
}

test('a pattern that matches from the root takes nothing deeper', async (t) => {
  const { trainer } = await open(t, 'scalars-dynamo', { trainable: ['*.1.gamma', 'head.*', 'p'] });
  assert.deepEqual(trainedPaths(trainer), ['gates.1.gamma', 'head.bias', 'head.weight', 'p']);
  const weight = { type: 'float32', dims: [2], data: Float32Array.of(1, 2) };
  const nested = model({
    outputs: { y: ['float32'] },
    weights: { 'head.weight': weight, 'aux.head.weight': weight },
    nodes: [node('Mul', ['head.weight', 'aux.head.weight'], ['y'])],
  });
  assert.deepEqual(trainedPaths(await openTrainer(t, nested, { loss: 'output', trainable: ['head.*'] })), [
    'head.weight',
  ]);
});

test('a tie holds under either of its names, unless the copy is named as the file has it', async (t) => {
  const { trainer } = await open(t, 'tied-script', { trainable: ['head'] });
  const copy = trainer.initializers.find(({ path }) => path === 'head.weight').name;
  assert.deepEqual(trainedPaths(trainer), ['embedding.weight']);
  assert.equal(reasonFor(trainer, copy), 'it is tied to embedding.weight, and follows that');
  assert.deepEqual(trainedPaths((await open(t, 'tied-script', { frozen: ['head'] })).trainer), [
    'mix.bias',
    'mix.weight',
  ]);
  assert.deepEqual(trainedPaths((await open(t, 'tied-script', { trainable: [copy] })).trainer), ['head.weight']);
});

test('every initializer is listed with its reason, and a whole name overrules one', async (t) => {
  const { trainer } = await open(t, 'sobel-script', { frozen: ['layers.2.bias'] });
  assert.deepEqual(
    trainer.initializers.map(({ name, trains, reason }) => [name, trains, reason]),
    [
      ['mean', false, 'it has the name of a buffer'],
      ['std', false, 'it has the name of a buffer'],
      ['sobel', false, 'it has the values of a fixed table'],
      ...['0.weight', '0.bias', '2.weight'].map((name) => [`layers.${name}`, true, 'it is named or read as a weight']),
      ['layers.2.bias', false, '`frozen` names it'],
    ],
  );
  assert.equal(reasonFor((await open(t, 'sobel-dynamo')).trainer, 'sobel'), 'PyTorch lists it as a buffer');
  assert.deepEqual(trainedPaths((await open(t, 'sobel-dynamo', { trainable: ['sobel'] })).trainer), ['sobel']);
});

test('what a file cannot settle is said once, until the options settle it', async (t) => {
  const warnings = t.mock.method(console, 'warn', () => {}).mock;
  const { trainer, batch } = await open(t, 'scalars-script', { logSeverityLevel: undefined });
  for (let step = 0; step < 2; step++) await trainer.step(...batch(step));
  await open(t, 'scalars-script', { logSeverityLevel: undefined, frozen: ['p'] });
  await open(t, 'scalars-script', { logSeverityLevel: undefined, trainable: ['*', 'p'] });
  assert.equal(warnings.callCount(), 1);
  assert.match(warnings.calls[0].arguments[0], /may differ from PyTorch's. "p": it may be a buffer/);
});

test('a head with no loss gets a warning, unless the output was chosen', async (t) => {
  const warningWith = async (options) => (await open(t, 'two_heads-script', options)).trainer.warning;
  assert.match(await warningWith({ loss: 'cross-entropy' }), /^"size.weight", "size.bias": it does not train/);
  const [output] = (await open(t, 'two_heads-script')).trainer.outputNames;
  assert.equal(await warningWith({ loss: 'cross-entropy', output }), '');
});

test('a checkpoint has the running statistics, and evaluating changes nothing', async (t) => {
  const [{ trainer, batch }, { trainer: resumed }] = [await open(t, 'dropout-script'), await open(t, 'dropout-script')];
  for (let step = 0; step < 3; step++) await trainer.step(...batch(step));
  const checkpoint = await trainer.save();
  await resumed.restore(checkpoint);
  assert.deepEqual(await resumed.evaluate(...batch(0)), await trainer.evaluate(...batch(0)));
  assert.deepEqual(await trainer.save(), checkpoint);
  assert.equal((await resumed.step(...batch(3))).loss, (await trainer.step(...batch(3))).loss);
  assert.deepEqual(await resumed.export(), await trainer.export());
});

test('an export has dropout in inference form, which an option turns on again', async (t) => {
  const { trainer, batch } = await open(t, 'dropout-script');
  const differsInStep = async (options) => {
    const reopened = await openTrainer(t, await trainer.export(), { loss: 'mse', ...options });
    return Math.abs((await reopened.evaluate(...batch(0))).loss - (await reopened.step(...batch(0))).loss) > 1e-5;
  };
  assert.deepEqual([await differsInStep({}), await differsInStep({ dropout: true })], [false, true]);
});

test('a mode is refused where the exporter has removed its layers', async (t) => {
  await assert.rejects(
    open(t, 'trained_norms-script', { batchNorm: 'batch' }),
    /no batch norm to train.*do_constant_folding/,
  );
  await assert.rejects(open(t, 'fresh_norms-dynamo', { dropout: true }), /no dropout to train/);
});

test('batch statistics of one value are refused', async (t) => {
  const pair = (...values) => ({ type: 'float32', dims: [2], data: Float32Array.from(values) });
  const weights = { scale: pair(1, 1), shift: pair(0, 0), mean: pair(0, 0), variance: pair(1, 1) };
  const nodes = [node('BatchNormalization', ['x', ...Object.keys(weights)], ['y'])];
  const norm = model({ inputs: { x: ['float32'] }, outputs: { y: ['float32'] }, weights, nodes });
  const trainer = await openTrainer(t, norm, { loss: 'output', batchNorm: 'batch' });
  const feeds = { x: new dunlin.Tensor('float32', [1, 2], [1, 2]) };
  await assert.rejects(trainer.step(feeds), /more than one value for each channel/);
  assert.ok(Math.abs((await trainer.evaluate(feeds)).loss - 1.5) < 1e-4);
});

test('an old checkpoint of other weights or options is refused, and changes nothing', async (t) => {
  const { trainer, batch } = await open(t, 'repeated_rows-script', { accumulation: 2, trainable: ['*.bias'] });
  await trainer.step(...batch(0));
  const [before, weights] = [await trainer.save(), trainer.weightMetadata];
  await assert.rejects(trainer.restore(oldCheckpoint('merged')), /has tensors that this trainer does not/);
  await assert.rejects(trainer.restore(oldCheckpoint('dropout')), /the checkpoint lacks/);
  assert.deepEqual([await trainer.save(), trainer.weightMetadata], [before, weights]);
  assert.equal((await trainer.step(...batch(1))).skipped, false);
  const { trainer: frozen } = await open(t, 'repeated_rows-script', { accumulation: 2, frozen: ['other'] });
  await assert.rejects(frozen.restore(oldCheckpoint('merged')), /of the first release, which had no options/);
});

test('bad losses and labels are refused with their names', async (t) => {
  const refused = [
    [[], /loss must be a name, a term, or a list/],
    [{ name: 'mse', classWeights: [1, 2] }, /the loss "mse" has no "classWeights"/],
    [{ name: 'cross-entropy', posWeight: 2 }, /has no "posWeight"/],
    [{ name: 'cross-entropy', ignore_index: 0 }, /has no "ignore_index"/],
    [{ name: 'cross-entropy', classWeights: [1, -1] }, /each of classWeights must be .* not -1/],
    [{ name: 'cross-entropy', labelSmoothing: 1.5 }, /label smoothing must be/],
    [{ name: 'mse', reduction: 'none' }, /reduction must be one of/],
    [['mse', { name: 'dice', output: 'z' }], /no output "z"/],
  ];
  for (const [loss, message] of refused) await assert.rejects(openTrainer(t, LINE, { loss }), message);

  const [[feeds], labels] = [lineBatch(0), (...values) => ({ target: new dunlin.Tensor('int64', values) })];
  const stepWith = async (loss, given) => (await openTrainer(t, LINE, { loss })).step(feeds, given);
  await assert.rejects(
    stepWith({ name: 'cross-entropy', classWeights: [1, 2, 3] }, labels(0, 1, 0, 1)),
    /weights has shape \[3\].*\[2\]/,
  );
  await assert.rejects(stepWith('softmax-dice', labels(0, 1, 2, 1)), /index/);
  await assert.rejects(
    stepWith('mse', { target: { z: feeds.x } }),
    /the target names "z", but the model's outputs are \["y"\]/,
  );
  await assert.rejects(
    stepWith('output', { target: { y: feeds.x } }),
    /output "y" has no loss that takes these labels/,
  );

  const { trainer, batch } = await open(t, 'two_heads-dynamo');
  const [[inputs, { target }], [first, second]] = [batch(0), trainer.outputNames];
  await assert.rejects(
    trainer.step(inputs, { target: { [first]: target[first] } }),
    RegExp(`missing for output "${second}"`),
  );
});
