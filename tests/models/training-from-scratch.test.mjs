// A network with batch norm and dropout, from random weights to PyTorch's accuracy on held-out digits.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import * as ort from 'onnxruntime-web';
import { accuracyOf, batchesOf, fit } from '../training/classify.mjs';
import { openTrainer } from '../training/curves.mjs';

const FOLDER = '.cache/training/digits';
const read = (name) => new Uint8Array(readFileSync(`${FOLDER}/${name}`)).buffer;
const { batch, epochs, learningRate, accuracy } = JSON.parse(readFileSync(`${FOLDER}/reference.json`, 'utf8'));

for (const exporter of ['script', 'dynamo']) {
  test(`the ${exporter} exporter's file reaches PyTorch's accuracy, and scores the same in onnxruntime`, async (t) => {
    const options = { loss: 'cross-entropy', optimizer: { name: 'adamw', learningRate } };
    const trainer = await openTrainer(t, read(`training-${exporter}.onnx`), options);
    const split = (name) => batchesOf(dunlin, read, name, [batch, 1, 28, 28]);
    await fit(trainer, await split('train'), epochs);
    const [heldOut, session] = [await split('test'), await ort.InferenceSession.create(await trainer.export())];
    const [own, exported] = [await accuracyOf(trainer, heldOut), await accuracyOf(session, heldOut)];
    t.diagnostic(`PyTorch ${accuracy.toFixed(4)}, Dunlin ${own}, its export in onnxruntime ${exported}`);
    assert.equal(trainer.warning, '');
    assert.ok(Math.abs(own - accuracy) < 0.01);
    assert.equal(exported, own);
  });
}
