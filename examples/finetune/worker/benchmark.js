// A worker that times training steps at one size, and compares the forward pass with onnxruntime-web's.
import { importPath, offer } from '../../workers.js';
import { dimsOf, fittingSize, readModel } from './geometry.js';
import { dunlin } from './libraries.js';

const WARM_UPS = 2;
const TIMED = 8;

/**
 * @param {Uint8Array} model
 * @param {Record<string, import('dunlin').Tensor>} feeds
 */
async function peerOutput(model, feeds) {
  /** @type {typeof import('onnxruntime-web')} */
  const ort = await importPath('node_modules/onnxruntime-web/dist/ort.wasm.min.mjs');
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

/** @type {(dims: readonly number[], valueAt: (index: number) => number) => import('dunlin').Tensor} */
const tensorOf = (dims, valueAt) =>
  new dunlin.Tensor(
    new Float32Array(dims.reduce((a, b) => a * b)).map((_, index) => valueAt(index)),
    dims,
  );

/** @type {(trainer: import('dunlin').Trainer, ...batch: Parameters<import('dunlin').Trainer['step']>) => Promise<{ medianMs: number, leastMs: number, peakBytes: number }>} */
async function timeSteps(trainer, feeds, labels) {
  const times = [];
  let peakBytes = 0;
  for (let step = 0; step < WARM_UPS + TIMED; step++) {
    const start = performance.now();
    ({ peakBytes } = await trainer.step(feeds, labels));
    if (step >= WARM_UPS) times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  return { medianMs: (times[TIMED / 2 - 1] + times[TIMED / 2]) / 2, leastMs: times[0], peakBytes };
}

export const functions = {
  /**
   * Measures at the nearest size that the model takes.
   * @param {import('../../page.js').ModelFiles} files
   * @param {string} backend
   * @param {number} asked
   */
  async measure(files, backend, asked) {
    const { bytes, geometry } = await readModel(files);
    const size = fittingSize(geometry, asked, Math.round);
    const optimizer = /** @type {const} */ ({ name: 'adam', learningRate: 1e-4 });
    const trainer = await dunlin.Trainer.create(bytes, {
      executionProviders: [backend],
      externalData: files.externalData,
      loss: 'bce-with-logits',
      optimizer,
    });
    try {
      const feeds = { [trainer.inputNames[0]]: tensorOf(dimsOf(geometry, 1, geometry.inputs, size, size), Math.sin) };
      const logits = (await trainer.run(feeds))[trainer.outputNames[0]];
      const target = tensorOf(logits.dims, (index) => (index >> 3) % 2);
      const mask = tensorOf(logits.dims.slice(-2), (index) => Math.sign((index >> 3) % 4));
      const untrained = await trainer.export();
      const times = await timeSteps(trainer, feeds, { target, mask });
      const agreement = compare(/** @type {Float32Array} */ (logits.data), await peerOutput(untrained, feeds));
      return { asked, size, backend, ...times, ...agreement };
    } finally {
      await trainer.release();
    }
  },
};
offer(functions);
