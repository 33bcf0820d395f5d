// How closely a trainer keeps to PyTorch, and to its own first release, on every back end. Each check takes the test and
// the options that choose one.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as dunlin from 'dunlin';
import { expectClose } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { checkExport, openTrainer } from './curves.mjs';
import { FIXTURES, followExport, openExport } from './exports.mjs';
import { sample } from './samples.mjs';

const readJson = (path) => JSON.parse(readFileSync(`tests/training/${path}`, 'utf8'));
const namesOf = (trainer) => trainer.weightMetadata.map(({ name }) => name);

/** Its output is its weight. */
const bareWeight = (dims) =>
  model({
    outputs: { y: ['float32', dims] },
    weights: { w: { type: 'float32', dims, data: sample(dunlin, 'real', dims, 1).data } },
    nodes: [node('Identity', ['w'], ['y'])],
  });

async function checkLoss(t, backend, { loss, shape, target, value, gradient }) {
  const trainer = await openTrainer(t, bareWeight(shape), { ...backend, loss });
  const labels = { target: new dunlin.Tensor(target.type, target.data, target.dims) };
  expectClose([(await trainer.evaluate({}, labels)).loss], [value]);
  expectClose((await trainer.gradients({}, labels)).w.data, gradient, 1e-4);
}

async function checkOldCheckpoint(t, backend, name, { model, options, weights, losses }) {
  const open = () => openExport(t, FIXTURES, model, { ...backend, ...options });
  const [{ trainer, batch }, { trainer: second }] = [await open(), await open()];
  const [ownWeights, own] = [namesOf(trainer), await trainer.save()];
  const firstLoss = (await trainer.step(...batch(0))).loss;
  const checkpoint = readFileSync(`tests/training/first-release/${name}.safetensors`);

  await trainer.restore(checkpoint);
  assert.deepEqual(namesOf(trainer), weights);
  assert.deepEqual(Buffer.from(await trainer.save()), checkpoint);
  const continued = [(await trainer.step(...batch(3))).loss];
  await second.restore(await trainer.save());
  for (let step = 4; step < 8; step++) continued.push((await second.step(...batch(step))).loss);
  expectClose(continued, losses);

  await trainer.restore(own);
  assert.deepEqual(namesOf(trainer), ownWeights);
  assert.equal((await trainer.step(...batch(0))).loss, firstLoss);
}

export const FIDELITY = {
  async "each loss, with its settings, has PyTorch's value and gradient"(t, backend) {
    for (const [name, reference] of Object.entries(readJson('losses.json'))) {
      await checkLoss(t, backend, reference).catch((cause) => Promise.reject(new Error(name, { cause })));
    }
  },

  'batch statistics and their running averages follow PyTorch': (t, backend) =>
    followExport(t, FIXTURES, 'fresh_norms-dynamo', backend),

  async "the first release's checkpoints of PyTorch's exports go on as they did"(t, backend) {
    for (const run of Object.entries(readJson('first-release/runs.json'))) await checkOldCheckpoint(t, backend, ...run);
  },

  async "dropout from PyTorch's exports is on only in a step"(t, backend) {
    for (const name of ['dropout-script', 'dropout-dynamo']) {
      const still = { ...backend, optimizer: { name: 'sgd', learningRate: 0 }, batchNorm: 'running' };
      const { trainer, batch } = await openExport(t, FIXTURES, name, still);
      const { trainer: plain } = await openExport(t, FIXTURES, name, { ...still, dropout: false });
      const lossOf = async (call) => (await call).loss;
      const evaluated = await lossOf(trainer.evaluate(...batch(0)));
      const stepped = [await lossOf(trainer.step(...batch(0))), await lossOf(trainer.step(...batch(0)))];
      assert.equal(new Set([evaluated, ...stepped]).size, 3);
      assert.equal(await lossOf(trainer.evaluate(...batch(0))), evaluated);
      expectClose([await lossOf(plain.step(...batch(0)))], [evaluated]);
      await checkExport(trainer, batch(0)[0]);
    }
  },
};
