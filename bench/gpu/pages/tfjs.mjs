// The U-Net rebuilt in TF.js, as its users have to, and trained on TF.js's WebGPU back end.
// It has the exports that training.mjs uses of Dunlin's.
import * as dunlin from '../../../dist/dunlin.mjs';

export const { env, Tensor } = dunlin;

// These are classic scripts, and the second needs the first.
for (const file of ['tfjs/dist/tf.min.js', 'tfjs-backend-webgpu/dist/tf-backend-webgpu.min.js']) {
  const src = `/bench/peers/node_modules/@tensorflow/${file}`;
  await new Promise((onload, onerror) =>
    document.head.append(Object.assign(document.createElement('script'), { src, onload, onerror })),
  );
}
const { tf } = globalThis;

const EPSILON = 1e-5;
const BLOCKS = ['down.0', 'down.1', 'down.2', 'bottom', 'up.0', 'up.1', 'up.2'];
const STATISTICS = BLOCKS.flatMap((block) =>
  [1, 4].flatMap((layer) => ['mean', 'var'].map((name) => `${block}.${layer}.layer.running_${name}`)),
);

/** The file's weights by name, out of a checkpoint. Filters are turned from [O,I,H,W] to [H,W,I,O]. */
async function readWeights(model) {
  const trainer = await dunlin.Trainer.create(model, {
    loss: 'mse',
    optimizer: { name: 'sgd' },
    trainable: ['*', ...STATISTICS],
  });
  const file = await trainer.save();
  await trainer.release();
  const start = 8 + new DataView(file.buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(file.subarray(8, start)));
  const entries = trainer.weightMetadata.map(({ name, shape }) => {
    const [from, to] = header[`weights/${name}`].data_offsets;
    const read = () => {
      const values = tf.tensor(new Float32Array(file.buffer.slice(start + from, start + to)), shape);
      return tf.variable(shape.length === 4 ? tf.transpose(values, [2, 3, 1, 0]) : values, !STATISTICS.includes(name));
    };
    return [name, tf.tidy(read)];
  });
  return Object.fromEntries(entries);
}

function forward(weights, image) {
  const of = (layer, name) => weights[`${layer}.layer.${name}`];
  const convolve = (x, layer) => tf.add(tf.conv2d(x, of(layer, 'weight'), 1, 'valid'), of(layer, 'bias'));
  const normalize = (x, layer) =>
    tf.batchNorm(x, ...['running_mean', 'running_var', 'bias', 'weight'].map((name) => of(layer, name)), EPSILON);
  const block = (input, name) =>
    [0, 3].reduce((x, first) => tf.relu(normalize(convolve(x, `${name}.${first}`), `${name}.${first + 1}`)), input);

  const skips = [];
  let x = image;
  for (const level of [0, 1, 2]) {
    skips.push(block(x, `down.${level}`));
    x = tf.maxPool(skips.at(-1), 2, 2, 'valid');
  }
  x = block(x, 'bottom');
  for (const [level, crop] of [4, 16, 40].entries()) {
    const [side, channels] = [2 * x.shape[1], x.shape[3] / 2];
    const shape = [1, side, side, channels];
    const enlarged = tf.conv2dTranspose(x, of(`enlarge.${level}`, 'weight'), shape, 2, 'valid');
    const skip = tf.slice(skips.pop(), [0, crop, crop, 0], shape);
    x = block(tf.concat([skip, tf.add(enlarged, of(`enlarge.${level}`, 'bias'))], 3), `up.${level}`);
  }
  return convolve(x, 'head');
}

const upload = ({ data, dims: [, channels, , height, width] }) =>
  tf.transpose(tf.tensor(data, [1, channels, height, width]), [0, 2, 3, 1]);

async function create(model, options) {
  if (!(await tf.setBackend('webgpu'))) throw new Error('TF.js cannot start on WebGPU');
  const weights = await readWeights(model);
  const optimizer = tf.train.adam(options.optimizer.learningRate, 0.9, 0.999, 1e-8);
  const lossOf = (raw, { target, mask }) => {
    const [logits, places] = [forward(weights, upload(raw)), upload(mask)];
    const losses = tf.sub(tf.softplus(logits), tf.mul(logits, upload(target)));
    return tf.div(tf.sum(tf.mul(losses, places)), tf.maximum(tf.mul(tf.sum(places), logits.shape[3]), 1));
  };
  return {
    async step({ raw }, labels) {
      const cost = optimizer.minimize(() => lossOf(raw, labels), true);
      const [loss] = await cost.data();
      cost.dispose();
      return { loss };
    },
  };
}

export const Trainer = { create };
