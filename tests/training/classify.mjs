// Trains a classifier on one of tasks.py's tasks. Runs in a page.
import { countOf } from './samples.mjs';

/** Gives the share of held-out images that are right: before training, and then for the exported file. */
export async function learn({ InferenceSession, Tensor, Trainer }, { task, options, batch, epochs }) {
  const folder = `/.cache/training/${task}`;
  const read = async (name) => (await fetch(`${folder}/${name}`)).arrayBuffer();
  const trainer = await Trainer.create(`${folder}/model.onnx`, { loss: 'cross-entropy', ...options });
  const dims = trainer.inputMetadata[0].shape.slice(1);
  const size = countOf(dims);

  async function batchesOf(split) {
    const images = new Float32Array(await read(`${split}-images`));
    const labels = new BigInt64Array(await read(`${split}-labels`));
    return Array.from({ length: labels.length / batch }, (_, i) => [
      { image: new Tensor(images.subarray(i * batch * size, (i + 1) * batch * size), [batch, ...dims]) },
      { target: new Tensor(labels.subarray(i * batch, (i + 1) * batch)) },
    ]);
  }
  const [train, test] = [await batchesOf('train'), await batchesOf('test')];

  async function accuracy(runner) {
    let right = 0;
    for (const [feeds, { target }] of test) {
      const { data, dims } = (await runner.run(feeds)).logits;
      for (const [row, label] of target.data.entries()) {
        const logits = data.subarray(row * dims[1], (row + 1) * dims[1]);
        right += logits.indexOf(Math.max(...logits)) === Number(label);
      }
    }
    return right / (test.length * batch);
  }

  const before = await accuracy(trainer);
  const [rate, steps] = [trainer.learningRate, epochs * train.length];
  for (let step = 0; step < steps; step++) {
    trainer.learningRate = rate * (1 - step / steps);
    await trainer.step(...train[step % train.length]);
  }
  const after = await accuracy(await InferenceSession.create(await trainer.export()));
  return { before, after, weights: trainer.weightMetadata.map(({ name }) => name) };
}
