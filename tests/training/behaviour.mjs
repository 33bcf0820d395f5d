// What a trainer promises on every back end. Each check takes the test and a function that opens a trainer there.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import * as dunlin from 'dunlin';
import { expectClose } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { checkExport } from './curves.mjs';
import { sample } from './samples.mjs';

const real = (dims, seed = 1) => sample(dunlin, 'real', dims, seed);
const weight = (dims, seed) => ({ type: 'float32', dims, data: real(dims, seed).data });
const namesOf = (trainer) => trainer.weightMetadata.map(({ name }) => name);

/** y = x w + b */
export const LINE = model({
  inputs: { x: ['float32', ['batch', 3]] },
  outputs: { y: ['float32', ['batch', 2]] },
  weights: { w: weight([3, 2], 2), b: weight([2], 3) },
  nodes: [node('Gemm', ['x', 'w', 'b'], ['y'])],
});
export const lineBatch = (seed, rows = 4) => [{ x: real([rows, 3], seed) }, { target: real([rows, 2], seed + 50) }];

const LAYERS = model({
  inputs: { x: ['float32', [1, 2, 4, 4]] },
  outputs: { y: ['float32', [3, 2]] },
  weights: { conv: weight([3, 2, 3, 3], 2), mix: weight([4, 5], 3), head: weight([2, 5], 4), bias: weight([2], 5) },
  nodes: [
    node('Conv', ['x', 'conv'], ['image']),
    node('Flatten', ['image'], ['rows'], { axis: 2 }),
    node('MatMul', ['rows', 'mix'], ['hidden']),
    node('Gemm', ['hidden', 'head', 'bias'], ['y'], { transB: 1, alpha: { float: 0.5 } }),
  ],
});

const FIXTURE_OPTIONS = { loss: 'mse', optimizer: { name: 'adam', learningRate: 0.05 }, accumulation: 2 };

export const BEHAVIOUR = {
  async 'a checkpoint resumes exactly, even halfway through an accumulation'(open) {
    const [first, second] = [await open(LINE, FIXTURE_OPTIONS), await open(LINE, FIXTURE_OPTIONS)];
    for (let step = 0; step < 3; step++) await first.step(...lineBatch(step));
    first.learningRate = 0.02;
    await second.restore(await first.save());
    assert.equal(second.learningRate, 0.02);
    for (let step = 3; step < 8; step++) {
      assert.equal((await second.step(...lineBatch(step))).loss, (await first.step(...lineBatch(step))).loss);
    }
    assert.deepEqual(await second.save(), await first.save());
  },

  // The file is what the first trainer above saves. It must never be made again: users have ones like it.
  async 'a checkpoint of version 1 opens'(open) {
    const [restored, repeated] = [await open(LINE, FIXTURE_OPTIONS), await open(LINE, FIXTURE_OPTIONS)];
    await restored.restore(readFileSync('tests/training/checkpoint-v1.safetensors'));
    for (let step = 0; step < 3; step++) await repeated.step(...lineBatch(step));
    repeated.learningRate = 0.02;
    for (let step = 3; step < 8; step++) {
      expectClose([(await restored.step(...lineBatch(step))).loss], [(await repeated.step(...lineBatch(step))).loss]);
    }
  },

  async 'a step that is not finite is reported, and changes nothing'(open) {
    const trainer = await open(LINE, { loss: 'mse' });
    await trainer.step(...lineBatch(0));
    const before = await trainer.save();
    for (const bad of [Number.NaN, Number.POSITIVE_INFINITY, 1e30]) {
      const [feeds, labels] = lineBatch(1);
      feeds.x.data[5] = bad;
      assert.equal((await trainer.step(feeds, labels)).skipped, true);
      assert.deepEqual(await trainer.save(), before);
    }
    assert.equal((await trainer.step(...lineBatch(1))).skipped, false);
    assert.notDeepEqual(await trainer.save(), before);
  },

  async 'the masked loss is the sum under the mask, over its size or 1'(open) {
    const trainer = await open(LINE, { loss: 'mse', optimizer: { name: 'sgd', learningRate: 0 } });
    const [feeds, { target }] = lineBatch(0);
    const { y } = await trainer.run(feeds);
    const lossWith = async (...rows) =>
      (await trainer.step(feeds, { target, mask: new dunlin.Tensor('float32', rows, [4, 1]) })).loss;
    const squares = (y.data[2] - target.data[2]) ** 2 + (y.data[3] - target.data[3]) ** 2;
    target.data[0] = Number.NaN;
    expectClose([await lossWith(0, 1, 0, 0), await lossWith(0, 0.25, 0, 0)], [squares / 2, squares / 4]);
    assert.equal(await lossWith(0, 0, 0, 0), 0);
  },

  async 'calls that are not awaited keep their order, their batches and their rates'(open) {
    const [hasty, patient] = [await open(LINE, { loss: 'mse' }), await open(LINE, { loss: 'mse' })];
    const pending = [];
    for (const [step, rows] of [4, 4, 7, 1, 9].entries()) {
      const [feeds, labels] = lineBatch(step, rows);
      hasty.learningRate = 0.1 / (1 + step);
      pending.push(hasty.step(feeds, labels));
      feeds.x.data.fill(Number.NaN);
    }
    const exported = hasty.export();
    hasty.release();
    for (const [step, rows] of [4, 4, 7, 1, 9].entries()) {
      patient.learningRate = 0.1 / (1 + step);
      assert.equal((await pending[step]).loss, (await patient.step(...lineBatch(step, rows))).loss);
    }
    assert.deepEqual(await exported, await patient.export());
    await assert.rejects(hasty.step(...lineBatch(0)), /the trainer has been released/);
  },

  async 'the learning rate reads as it was last set, whatever is still waiting'(open) {
    const trainer = await open(LINE, { loss: 'mse' });
    const checkpoint = await trainer.save();
    trainer.learningRate = 0.5;
    const waiting = [trainer.step(...lineBatch(0)), trainer.restore(checkpoint), trainer.step(...lineBatch(1))];
    trainer.learningRate = 0.25;
    for (const call of waiting) {
      await call;
      assert.equal(trainer.learningRate, 0.25);
    }
  },

  async 'sessions and other trainers of the model do not change'(open) {
    const session = await dunlin.InferenceSession.create(LINE);
    const [busy, idle] = [await open(LINE, { loss: 'mse' }), await open(LINE, { loss: 'mse' })];
    const [feeds, labels] = lineBatch(0);
    const { y } = await session.run(feeds);
    await busy.step(feeds, labels);
    assert.deepEqual((await session.run(feeds)).y.data, y.data);
    expectClose((await idle.run(feeds)).y.data, y.data);
    assert.notDeepEqual(await busy.export(), await idle.export());
    await session.release();
  },

  async 'LoRA starts as the model was, learns, and is merged on export'(open) {
    const lora = { rank: 2, alpha: 4 };
    const trainer = await open(LAYERS, { loss: 'mse', lora, optimizer: { name: 'adam', learningRate: 0.02 } });
    const layers = ['conv', 'mix', 'head'];
    assert.deepEqual(
      namesOf(trainer),
      layers.flatMap((name) => [`${name}.lora_A`, `${name}.lora_B`]),
    );
    const [feeds, labels] = [{ x: real([1, 2, 4, 4]) }, { target: real([3, 2], 9) }];
    const session = await dunlin.InferenceSession.create(LAYERS);
    expectClose((await trainer.run(feeds)).y.data, (await session.run(feeds)).y.data);
    await session.release();
    const losses = [];
    while (losses.length < 30) losses.push((await trainer.step(feeds, labels)).loss);
    assert.ok(losses.at(-1) < losses[0] / 4, String(losses));
    await checkExport(trainer, feeds);
  },

  async 'a masked label may be negative'(open) {
    const trainer = await open(LINE, { loss: 'cross-entropy' });
    const gradients = (labels, mask, dims) =>
      trainer.gradients(lineBatch(0)[0], {
        target: new dunlin.Tensor('int64', labels),
        mask: new dunlin.Tensor('float32', mask, dims),
      });
    const values = async (pending) => Object.values(await pending).flatMap(({ data }) => [...data]);
    const expected = await values(gradients([0, 0, 1, 0], [1, 0, 1, 0]));
    assert.ok(expected.some(Boolean));
    assert.deepEqual(await values(gradients([0, -100, 1, -1], [1, 0, 1, 0])), expected);
    assert.ok(!(await values(gradients([0, -100, 1, -1], [0], []))).some(Boolean));
    await assert.rejects(gradients([0, -100, 1, -1], [1, 0, 1, 1]), /the label -1; use the mask/);
  },

  async 'a label out of range is an error, and training goes on after it'(open) {
    const trainer = await open(LINE, { loss: 'cross-entropy' });
    const labelled = (...labels) => trainer.step(lineBatch(0)[0], { target: new dunlin.Tensor('int64', labels) });
    await labelled(0, 1, 1, 0);
    const before = await trainer.save();
    await assert.rejects(labelled(0, 1, 2, 0), /index/);
    await assert.rejects(labelled(0, -99, 1, 0), /the label -99; use the mask/);
    assert.deepEqual(await trainer.save(), before);
    assert.equal((await labelled(0, 1, 1, 0)).skipped, false);
  },

  async 'a branch that is not taken, and a norm of zero, pass no NaN back'(open) {
    const gradientOf = async (op, values) => {
      const w = { type: 'float32', dims: [2, 2], data: Float32Array.from(values) };
      const attributes = op === 'ReduceL2' ? { axes: [1] } : {};
      const nodes = [node(op, ['w'], ['y'], attributes)];
      const trainer = await open(model({ outputs: { y: ['float32'] }, weights: { w }, nodes, opset: 17 }), {
        loss: 'output',
      });
      return (await trainer.gradients({})).w.data;
    };
    for (const op of ['Elu', 'Celu'])
      expectClose(await gradientOf(op, [100, 1, -1, 1]), [0.25, 0.25, 0.25 / Math.E, 0.25]);
    expectClose(await gradientOf('ReduceL2', [0, 0, 3, 4]), [0, 0, 0.3, 0.4]);
    expectClose(await gradientOf('LpNormalization', [0, 0, 3, 4]), [0, 0, 0.008, -0.006]);
  },

  async 'memory is flat over 1,000 steps'(open) {
    const trainer = await open(LINE, { loss: 'mse' });
    const peaks = [];
    for (let step = 0; step < 1000; step++) {
      const { peakBytes } = await trainer.step(...lineBatch(step));
      if (step % 100 === 99) peaks.push([peakBytes, (await dunlin.memoryUsage()).cpuBytes]);
    }
    assert.ok(peaks[0][0] > 0);
    for (const k of [0, 1]) assert.ok(peaks.at(-1)[k] <= peaks[0][k], peaks.join(' '));
  },
};
