// A model that is being tuned: its trainer, what it predicts, and the file that it becomes.
import { cut } from './crops.js';
import { dimsOf, fittingSize, keepsSize, readModel, withSession } from './geometry.js';
import { PERCENTILES, viewOptions } from './images.js';
import { dunlin, media } from './libraries.js';
import { readMetadata, writeMetadata } from './onnx.js';

/** Under this key a model tells `dunlin compile` how to prepare a picture. */
const SEGMENTATION_KEY = 'dunlin.segment';
/** A larger prediction goes in tiles. */
const MEMORY_LIMIT = 128e6;
/** A label is a byte, and 0 means that there is none. */
const MOST_CLASSES = 255;

const RANGES = {
  signed: { mean: 0.5, std: 0.5 },
  unit: {},
  imagenet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
};

/** @typedef {import('../../../js/site/segmentation.js').Segmentation} Segmentation */
/**
 * @typedef {object} Settings
 * @property {'softmax' | 'sigmoid'} activation With softmax the first channel is the background's. With sigmoid it has none.
 * @property {'file' | keyof typeof RANGES} range of the input. A file that does not say gets 'signed'.
 */

/** @type {(bytes: Uint8Array) => Segmentation | undefined} */
function segmentationOf(bytes) {
  const text = readMetadata(bytes, SEGMENTATION_KEY);
  try {
    return text ? JSON.parse(text) : undefined;
  } catch {
    throw new Error(`its metadata under "${SEGMENTATION_KEY}" is not JSON`);
  }
}

/** WebGL would take a convolution's gradient on the CPU. */
export async function bestBackend() {
  const hasGpu = (await dunlin.listBackends()).some(({ name, reason }) => name === 'webgpu' && !reason);
  return hasGpu ? 'webgpu' : 'wasm';
}

export class Model {
  /**
   * @param {import('dunlin').Trainer} trainer
   * @param {import('./geometry.js').Geometry} geometry
   * @param {boolean} isSigmoid
   * @param {Pick<Segmentation, 'scale' | 'mean' | 'std'>} range
   */
  constructor(trainer, geometry, isSigmoid, range) {
    this.trainer = trainer;
    this.geometry = geometry;
    this.isSigmoid = isSigmoid;
    this.range = range;
    /** With the background. */
    this.classCount = geometry.outputs + Number(isSigmoid);
  }

  /**
   * @param {import('../../page.js').ModelFiles} files
   * @param {Settings} settings
   * @param {string} backend
   */
  static async open(files, { activation, range }, backend) {
    const { bytes, geometry } = await readModel(files);
    if (geometry.outputs >= MOST_CLASSES)
      throw new Error(`it has ${geometry.outputs} classes, and this page takes ${MOST_CLASSES - 1}`);
    if (range === 'imagenet' && geometry.inputs !== 3)
      throw new Error("ImageNet's range is for an input of 3 channels");
    const segmentation = segmentationOf(bytes);
    const { scale, mean, std } = /** @type {Segmentation} */ (
      range === 'file' ? (segmentation ?? RANGES.signed) : RANGES[range]
    );
    const isSigmoid = activation === 'sigmoid' || geometry.outputs === 1;
    const loss = isSigmoid ? 'bce-with-logits' : 'cross-entropy';
    const trainer = await dunlin.Trainer.create(bytes, {
      executionProviders: [backend],
      externalData: files.externalData,
      loss,
      maxGradientNorm: 1,
    });
    return { model: new Model(trainer, geometry, isSigmoid, { scale, mean, std }), segmentation };
  }

  describe() {
    const { backend, weightMetadata } = this.trainer;
    const weights = weightMetadata.reduce((sum, { shape }) => sum + shape.map(Number).reduce((a, b) => a * b, 1), 0);
    return { backend, weights, inputs: this.geometry.inputs, classCount: this.classCount, obstacle: this.#obstacle() };
  }

  /** Why a compiled site could not repeat this page's mask, if it could not. */
  #obstacle() {
    const { geometry } = this;
    if (geometry.hasDepth) return 'its input has five axes';
    if (geometry.margin) return 'its output is smaller than its input';
    if (!keepsSize(geometry)) return 'the sizes that it takes are not the multiples of one number';
    return this.isSigmoid && geometry.outputs > 1 ? 'it has no channel for the background' : undefined;
  }

  /** @param {import('./images.js').View} view */
  optionsFor(view) {
    return { ...viewOptions(view, this.geometry.inputs), ...this.range };
  }

  /**
   * The whole picture, padded to a size that fits: as a site pads it, or else by mirroring.
   * @param {import('dunlin/media').Raster} raster
   * @param {import('./images.js').View} view
   */
  #inputFor(raster, view) {
    const { geometry } = this;
    const multiple = keepsSize(geometry) ? geometry.stride : 1;
    const { tensor, mapping } = media.toTensor(raster, { ...this.optionsFor(view), multiple });
    const padded = (/** @type {number} */ size) =>
      keepsSize(geometry) ? size : fittingSize(geometry, size + geometry.margin);
    const [width, height, corner] = [padded(mapping.tensor.width), padded(mapping.tensor.height), -geometry.margin / 2];
    const data = /** @type {Float32Array} */ (tensor.data);
    const planes = keepsSize(geometry) ? data : cut(data, raster, { x: corner, y: corner, width, height });
    return new dunlin.Tensor(planes, dimsOf(geometry, 1, geometry.inputs, height, width));
  }

  /**
   * The likeliest class of each pixel. With sigmoid, the background has a logit of 0.
   * @param {import('dunlin').Tensor} logits
   * @param {{ width: number, height: number }} picture
   */
  #classesOf({ data, dims }, picture) {
    const [height, width] = dims.slice(-2);
    const scores = this.isSigmoid
      ? new Float32Array(this.classCount * height * width)
      : /** @type {Float32Array} */ (data);
    if (this.isSigmoid) scores.set(/** @type {Float32Array} */ (data), height * width);
    const classes = media.toLabels(
      { type: 'float32', data: scores, dims: [1, this.classCount, height, width] },
      { layout: 'NCHW' },
    );
    return cut(/** @type {Uint8Array} */ (classes.channels[0]), classes, {
      x: 0,
      y: 0,
      width: picture.width,
      height: picture.height,
    });
  }

  /**
   * A mask for each of some slices, from the very file that would be downloaded.
   * @param {import('./images.js').Image} image
   * @param {number[]} slices
   * @param {AbortSignal} signal
   * @param {(share: number) => void} onProgress
   */
  async predict(image, slices, signal, onProgress) {
    const options = { executionProviders: [this.trainer.backend], memoryLimit: MEMORY_LIMIT };
    return withSession(await this.trainer.export(), options, async (session) => {
      const [[input], [output], masks] = [session.inputNames, session.outputNames, /** @type {Uint8Array[]} */ ([])];
      for (const slice of slices) {
        const raster = await image.read(slice);
        const results = await session.run({ [input]: this.#inputFor(raster, image.view) }, [output], {
          signal,
          onProgress: ({ done, total }) => onProgress((masks.length + done / total) / slices.length),
        });
        masks.push(this.#classesOf(results[output], raster));
      }
      return masks;
    });
  }

  /**
   * The tuned file, which tells a site to prepare pictures as this image is prepared. If its contrast is automatic, a
   * site finds each picture's own in the same way. A stack's is not, since one slice's contrast serves them all.
   * @param {import('./images.js').Image} image
   * @param {string[]} classes
   */
  async export({ view, facts }, classes) {
    const { window, ...options } = this.optionsFor(view);
    const contrast = view.isAuto && facts.slices === 1 ? {} : { window, maxValue: facts.maxValue };
    /** @type {Segmentation} */
    const segmentation = {
      ...options,
      ...contrast,
      percentiles: PERCENTILES,
      multiple: this.geometry.stride,
      threshold: 0,
      classes,
    };
    return writeMetadata(
      await this.trainer.export(),
      SEGMENTATION_KEY,
      this.#obstacle() ? undefined : JSON.stringify(segmentation),
    );
  }
}
