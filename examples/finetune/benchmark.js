// Times training steps at one size, and compares the forward pass with onnxruntime-web's.
import { Trainer } from 'dunlin';
import { inputLayout, layoutOf, toInput, toLabels } from './layout.js';

const WARM_UPS = 2;
const TIMED = 8;

/**
 * @param {Uint8Array} model
 * @param {Record<string, import('dunlin').Tensor>} feeds
 */
async function peerOutput(model, feeds) {
  const ort = await import('onnxruntime-web');
  const session = await ort.InferenceSession.create(model);
  try {
    const [[name, { data, dims }]] = Object.entries(feeds);
    const outputs = await session.run({ [name]: new ort.Tensor(/** @type {Float32Array} */ (data), dims) });
    return /** @type {Float32Array} */ (outputs[session.outputNames[0]].data);
  } finally {
    await session.release();
  }
}

/**
 * @param {Float32Array} logits
 * @param {Float32Array} expected
 */
function compare(logits, expected) {
  return {
    logits: logits.length,
    largestDifference: logits.reduce((most, logit, i) => Math.max(most, Math.abs(logit - expected[i])), 0),
    differingSigns: logits.filter((logit, i) => logit > 0 !== expected[i] > 0).length,
  };
}

/**
 * @param {Uint8Array} model
 * @param {import('dunlin').Trainer.Options} options
 * @param {ImageBitmap} picture
 * @param {number} size
 */
export async function measure(model, options, picture, size) {
  const trainer = await Trainer.create(model, options);
  try {
    const input = inputLayout(trainer, size);
    if (input.height !== size || input.width !== size) throw new Error(`the model takes only [${input.dims}]`);
    const feeds = { [trainer.inputNames[0]]: toInput(picture, input, input) };
    const logits = (await trainer.run(feeds))[trainer.outputNames[0]];
    const output = layoutOf(logits.dims);
    const stripes = new Uint8Array(output.height * output.width).map(
      (_, pixel) => (pixel >> 3) % (output.channels + 1),
    );
    const labels = toLabels(stripes, output);

    const times = [];
    let peakBytes = 0;
    for (let step = 0; step < WARM_UPS + TIMED; step++) {
      await new Promise((resume) => setTimeout(resume));
      const start = performance.now();
      ({ peakBytes } = await trainer.step(feeds, labels));
      if (step >= WARM_UPS) times.push(performance.now() - start);
    }
    times.sort((a, b) => a - b);
    const medianMs = (times[TIMED / 2 - 1] + times[TIMED / 2]) / 2;
    const agreement = compare(/** @type {Float32Array} */ (logits.data), await peerOutput(model, feeds));
    return { size, backend: trainer.backend, medianMs, leastMs: times[0], peakBytes, ...agreement };
  } finally {
    await trainer.release();
  }
}
