// A trainer under env.wasm.proxy.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { floats, noise } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';
import { LINE, lineBatch } from '../training/behaviour.mjs';
import { CHECKS } from '../training/checks.mjs';
import { openTrainer } from '../training/curves.mjs';

Object.assign(dunlin.env.wasm, { proxy: true, numThreads: 2 });

for (const [name, check] of CHECKS) {
  if (!/follows? PyTorch|gradients of|1,000/.test(name)) test(name, (t) => check(t, 'wasm'));
}

test("the caller's thread goes on during a step, and so does a session", async (t) => {
  const square = [512, 512];
  const nodes = Array.from({ length: 6 }, (_, i) => node('MatMul', [`x${i}`, 'w'], [`x${i + 1}`]));
  const weights = {
    w: floats(
      square,
      noise(square, 1).data.map((value) => value / 20),
    ),
  };
  const deep = model({ inputs: { x0: ['float32'] }, outputs: { x6: ['float32'] }, weights, nodes });
  const trainer = await openTrainer(t, deep, { loss: 'output' });
  const session = await dunlin.InferenceSession.create(LINE);
  t.after(() => session.release());
  const ended = [];
  await Promise.all([
    trainer.step({ x0: noise(square, 2) }).then(() => ended.push('step')),
    session.run(lineBatch(0)[0]).then(() => ended.push('run')),
    new Promise(setImmediate).then(() => ended.push('task')),
  ]);
  assert.equal(ended.at(-1), 'step');
});

test("a checkpoint's bytes and a batch stay the caller's", async (t) => {
  const trainer = await openTrainer(t, LINE, { loss: 'mse' });
  const [checkpoint, [feeds, labels]] = [await trainer.save(), lineBatch(0)];
  await trainer.step(feeds, labels);
  await trainer.restore(checkpoint.buffer);
  assert.deepEqual([feeds.x.data.length, labels.target.data.length], [12, 8]);
  assert.deepEqual(await trainer.save(), checkpoint);
  await assert.rejects(trainer.step(feeds, { target: [1, 2] }), /the target: expected a tensor/);
});
