// Trains a classifier on one of tasks.py's tasks. Runs in Node and in pages.
import { countOf } from './samples.mjs';

/** `read` gives a file's ArrayBuffer, and `dims` is the shape of a batch. */
export async function batchesOf({ Tensor }, read, split, dims) {
  const [images, labels] = [
    new Float32Array(await read(`${split}-images`)),
    new BigInt64Array(await read(`${split}-labels`)),
  ];
  const [size, [batch]] = [countOf(dims), dims];
  return Array.from({ length: labels.length / batch }, (_, i) => [
    { image: new Tensor(images.subarray(i * size, (i + 1) * size), dims) },
    { target: new Tensor(labels.subarray(i * batch, (i + 1) * batch)) },
  ]);
}

export async function accuracyOf(runner, batches) {
  let [right, count] = [0, 0];
  for (const [feeds, { target }] of batches) {
    const { data, dims } = (await runner.run(feeds)).logits;
    for (const [row, label] of target.data.entries()) {
      const logits = data.subarray(row * dims[1], (row + 1) * dims[1]);
      right += logits.indexOf(Math.max(...logits)) === Number(label);
      count++;
    }
  }
  return right / count;
}

/** The rate falls to zero. */
export async function fit(trainer, batches, epochs) {
  const [rate, steps] = [trainer.learningRate, epochs * batches.length];
  for (let step = 0; step < steps; step++) {
    trainer.learningRate = rate * (1 - step / steps);
    await trainer.step(...batches[step % batches.length]);
  }
}

/** In a page. Gives the share of held-out images that are right: before training, and then for the exported file. */
export async function learn(dunlin, { task, options, batch, epochs }) {
  const folder = `/.cache/training/${task}`;
  const read = async (name) => (await fetch(`${folder}/${name}`)).arrayBuffer();
  const trainer = await dunlin.Trainer.create(`${folder}/model.onnx`, { loss: 'cross-entropy', ...options });
  const split = (name) => batchesOf(dunlin, read, name, [batch, ...trainer.inputMetadata[0].shape.slice(1)]);
  const test = await split('test');
  const before = await accuracyOf(trainer, test);
  await fit(trainer, await split('train'), epochs);
  const after = await accuracyOf(await dunlin.InferenceSession.create(await trainer.export()), test);
  return { before, after, weights: trainer.weightMetadata.map(({ name }) => name) };
}
