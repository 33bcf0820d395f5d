// The `precision` option. The numbers here are so coarse that a direct sum never rounds, so any error shows that
// Winograd's method ran.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { env, InferenceSession, Tensor, Trainer } from 'dunlin';
import { noise } from '../api/models.mjs';
import { expectClose } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';

const [CHANNELS, SIDE] = [32, 24];
const IMAGE = [1, CHANNELS, SIDE, SIDE];
const coarse = (dims, seed) =>
  new Tensor(
    'float32',
    noise(dims, seed).data.map((value) => Math.round(value * 8) / 8),
    dims,
  );
const [x, w] = [coarse(IMAGE, 1), coarse([CHANNELS, CHANNELS, 3, 3], 3)];
const ones = new Tensor('float32', new Float32Array(CHANNELS).fill(1));

/** Its outputs are the convolution, and what `reader` makes of that. */
const convolution = (reader = node('Relu', ['sums'], ['y'])) =>
  model({
    inputs: { x: ['float32', IMAGE] },
    outputs: { y: ['float32'], sums: ['float32'] },
    weights: { w, ones },
    nodes: [node('Conv', ['x', 'w'], ['sums'], { pads: [1, 1, 1, 1] }), reader],
  });

const isExact = ({ data }) => data.every((value) => Number.isInteger(value * 64));

async function open(t, kind, bytes, options) {
  const opened = await kind.create(bytes, options);
  t.after(() => opened.release());
  return opened;
}

for (const proxy of [false, true]) {
  for (const order of [
    ['auto', 'exact'],
    ['exact', undefined],
  ]) {
    test(`sessions of one model each keep their precision: ${order[0]} first, proxy ${proxy}`, async (t) => {
      env.wasm.proxy = proxy;
      t.after(() => Object.assign(env.wasm, { proxy: false }));
      const sessions = await Promise.all(
        order.map((precision) => open(t, InferenceSession, convolution(), { precision })),
      );
      const sums = [];
      for (const session of [...sessions, ...sessions]) sums.push((await session.run({ x })).sums);
      assert.deepEqual(
        sums.map(isExact),
        [...order, ...order].map((precision) => precision === 'exact'),
      );
      expectClose(sums[0].data, sums[1].data, 1e-3);
    });
  }
}

test('activations and norms leave a convolution its quick method', async (t) => {
  const readers = ['LeakyRelu', 'Elu', 'Selu', 'Celu', 'Gelu', 'HardSwish', 'Mish', 'Sigmoid', 'Softmax', 'LogSoftmax'];
  for (const [name, ...more] of [...readers.map((name) => [name]), ['InstanceNormalization', 'ones', 'ones']]) {
    const session = await open(t, InferenceSession, convolution(node(name, ['sums', ...more], ['y'])));
    assert.equal(isExact((await session.run({ x })).sums), false, name);
  }
});

test("a trainer's precision holds for its gradients and its runs", async (t) => {
  // With this mask the loss is a plain sum, divided by a power of two.
  const mask = new Tensor(
    'float32',
    x.data.map((_, i) => +(i < 2 ** 14)),
    IMAGE,
  );
  for (const precision of ['auto', 'exact']) {
    const trainer = await open(t, Trainer, convolution(), { loss: 'output', precision });
    const { data } = (await trainer.gradients({ x }, { mask })).w;
    assert.equal(isExact({ data: data.map((value) => value * 2 ** 14) }), precision === 'exact');
    assert.equal(isExact((await trainer.run({ x })).sums), precision === 'exact');
  }
});

test('an unknown precision is refused', async () => {
  const refusal = /precision must be one of \["auto","exact"\], not "high"/;
  await assert.rejects(InferenceSession.create(convolution(), { precision: 'high' }), refusal);
  await assert.rejects(Trainer.create(convolution(), { loss: 'mse', precision: 'high' }), refusal);
});

test('dunlin-run takes a precision', (t) => {
  // The difference between a convolution and the same one transposed.
  const residue = model({
    inputs: { x: ['float32', IMAGE] },
    outputs: { y: ['float32'] },
    weights: { w },
    nodes: [
      node('Sign', ['x'], ['signs']),
      node('Conv', ['signs', 'w'], ['sums']),
      node('Transpose', ['signs'], ['turned'], { perm: [0, 1, 3, 2] }),
      node('Transpose', ['w'], ['v'], { perm: [0, 1, 3, 2] }),
      node('Conv', ['turned', 'v'], ['same']),
      node('Transpose', ['same'], ['again'], { perm: [0, 1, 3, 2] }),
      node('Sub', ['sums', 'again'], ['errors']),
      node('ReduceL1', ['errors'], ['y']),
    ],
  });
  const path = join(folderWith(t, { 'model.onnx': residue }), 'model.onnx');
  const run = (precision) =>
    spawnSync('build/native/dunlin-run', [path, '--precision', precision], { encoding: 'utf8' });
  const error = (precision) => Number(/y: float32 \S+ (\S+)/.exec(run(precision).stdout)[1]);
  assert.equal(error('exact'), 0);
  assert.ok(error('auto') > 0);
  assert.match(run('high').stderr, /--precision high/);
});
