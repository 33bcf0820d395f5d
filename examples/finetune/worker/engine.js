// The page's worker, which holds the images and the model. The page makes one call that uses the model at a time.
import { comlink, offer } from '../../workers.js';
import { drawBatch } from './crops.js';
import { Image, Plane } from './images.js';
import { decodeLabels, encodePlanes } from './masks.js';
import { bestBackend, Model } from './model.js';
import { Rounds } from './unlearning.js';

/** @typedef {import('./images.js').Source} Source */

/** @type {Map<string, Image>} */
const images = new Map();
/** @type {Model} */
let model;
/** @type {Rounds} */
let rounds;
/** @type {import('./crops.js').Pool | undefined} */
let latestEdit;
let predicting = new AbortController();

/** @param {string} id */
function imageOf(id) {
  const image = images.get(id);
  if (!image) throw new Error('that image has been removed');
  return image;
}

export const functions = {
  /**
   * The model that is open stays so if this one is no good.
   * @param {import('../../page.js').ModelFiles} files
   * @param {import('./model.js').Settings} settings
   * @param {string | null} backend
   */
  async openModel(files, settings, backend) {
    const opened = await Model.open(files, settings, backend ?? (await bestBackend()));
    await model?.trainer.release();
    model = opened.model;
    rounds = new Rounds(model.trainer);
    return { ...model.describe(), segmentation: opened.segmentation };
  },

  exportModel: (/** @type {string} */ id, /** @type {string[]} */ classes) => model.export(imageOf(id), classes),
  saveTraining: () => rounds.save(),
  restoreTraining: (/** @type {import('./unlearning.js').Round} */ saved) => rounds.restore(saved),

  async openImage(/** @type {string} */ id, /** @type {Blob} */ file) {
    images.set(id, await Image.open(id, file));
    return imageOf(id).facts;
  },

  closeImage(/** @type {string} */ id) {
    images.delete(id);
    latestEdit = undefined;
  },

  setView(/** @type {string} */ id, /** @type {import('./images.js').View} */ view) {
    imageOf(id).view = view;
  },

  async render(/** @type {string} */ id, /** @type {number} */ slice) {
    const picture = await imageOf(id).render(slice);
    return comlink.transfer(picture, [picture.data.buffer]);
  },

  /** @type {(id: string, slice: number, source: Source) => ReturnType<Image['autoWindow']>} */
  autoWindow: (id, slice, source) => imageOf(id).autoWindow(slice, source),

  /** @type {(id: string, slice: number, source: Source) => ReturnType<Image['histogram']>} */
  histogram: (id, slice, source) => imageOf(id).histogram(slice, source),

  /** @type {(id: string, slice: number, labels: Uint8Array) => void} */
  setLabels(id, slice, labels) {
    const image = imageOf(id);
    const plane = new Plane(image, slice, labels);
    latestEdit = { plane, pixels: plane.paintedSince(image.planes.get(slice)) };
    if (plane.pixelsByLabel.length) image.planes.set(slice, plane);
    else image.planes.delete(slice);
  },

  /** @type {(id: string, planes: Uint8Array[]) => Promise<Uint8Array<ArrayBuffer>>} */
  encodePlanes: (id, planes) => encodePlanes(planes, imageOf(id).facts),

  /** @type {(id: string, file: Blob, kind: 'labels' | 'mask') => ReturnType<typeof decodeLabels>} */
  decodeLabels: (id, file, kind) => decodeLabels(file, kind, imageOf(id).facts, model.classCount),

  /** @param {{ learningRate: number, unlearns: boolean }} settings */
  async step({ learningRate, unlearns }) {
    const planes = [...images.values()].flatMap((image) => [...image.planes.values()]);
    const start = performance.now();
    const { input, labels } = await drawBatch(model, planes, latestEdit);
    const wentBack = await rounds.follow(planes, unlearns);
    model.trainer.learningRate = learningRate;
    const { loss, skipped, peakBytes } = await model.trainer.step({ [model.trainer.inputNames[0]]: input }, labels);
    if (skipped) throw new Error('The loss or its gradient is not finite. Lower the learning rate, and start again.');
    return { loss, peakBytes, wentBack, steps: ++rounds.steps, milliseconds: performance.now() - start };
  },

  /**
   * Gives nothing if it is cancelled.
   * @param {string} id
   * @param {number[]} slices
   * @param {((share: number) => void) & import('comlink').ProxyMarked} onProgress
   */
  async predict(id, slices, onProgress) {
    predicting = new AbortController();
    const { signal } = predicting;
    try {
      return await model.predict(imageOf(id), slices, signal, onProgress);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  },

  cancelPrediction: () => predicting.abort(),
};
offer(functions);
