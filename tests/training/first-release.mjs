// Writes checkpoints with the first release, 61efc64, and the losses with which it went on from each. They must never be
// made with a later one.
//
//     node tests/training/first-release.mjs THAT_CHECKOUT/dist/dunlin.mjs
import { readFileSync, writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { sample } from './samples.mjs';

const FOLDER = 'tests/training/first-release';
const RUNS = {
  merged: { model: 'repeated_rows-script', options: { loss: 'mse', accumulation: 2 } },
  constants: { model: 'lstm-dynamo', options: { loss: 'mse', optimizer: { name: 'sgd', momentum: 0.9 } } },
  dropout: { model: 'dropout-script', options: { loss: 'mse', seed: 5 } },
  adapted: {
    model: 'tied-script',
    options: { loss: 'cross-entropy', classAxis: -1, trainable: ['embedding.*', 'mix.*'], lora: { rank: 2 } },
  },
};

const dunlin = await import(pathToFileURL(process.argv[2]));
dunlin.env.wasm.numThreads = 1;

async function record(name, { model, options }) {
  const { input, terms } = JSON.parse(readFileSync(`tests/training/exported/${model.split('-')[0]}.json`, 'utf8'));
  const trainer = await dunlin.Trainer.create(`tests/training/exported/${model}.onnx`, options);
  trainer.learningRate = 0.02;
  const losses = [];
  for (let step = 0; step < 8; step++) {
    if (step === 3) writeFileSync(`${FOLDER}/${name}.safetensors`, await trainer.save());
    const seed = 1000 * (step % 2);
    const target = sample(dunlin, ...terms[0].target, seed + 100);
    losses.push((await trainer.step({ input: sample(dunlin, ...input, seed) }, { target })).loss);
  }
  return [
    name,
    { model, options, weights: trainer.weightMetadata.map((weight) => weight.name), losses: losses.slice(3) },
  ];
}

const runs = await Promise.all(Object.entries(RUNS).map((run) => record(...run)));
writeFileSync(`${FOLDER}/runs.json`, `${JSON.stringify(Object.fromEntries(runs))}\n`);
