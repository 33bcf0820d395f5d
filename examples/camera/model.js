// A model that takes one picture, and the way from a frame through it to a canvas.
import { env, InferenceSession } from 'dunlin';
import { draw, toTensor } from 'dunlin/media';

/**
 * @typedef {NonNullable<import('dunlin/media').DrawOptions['as']>} Look
 * @typedef {{ output: string, as: Look, opacity: number, width: number, pixels: keyof typeof PIXELS }} Settings
 */

const PIXELS = {
  unit: {},
  signed: { mean: 0.5, std: 0.5 },
  imagenet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
  bytes: { scale: 255 },
};

/** A network that halves its picture five times takes any multiple of this. */
const MULTIPLE = 32;

/** @param {number | string | undefined} size */
const fixed = (size) => (typeof size === 'number' ? size : undefined);

/**
 * What the model's input fixes of `toTensor`'s options.
 * @param {InferenceSession} session
 * @returns {import('dunlin/media').TensorOptions}
 */
function formOf({ inputMetadata: [{ type, shape }, ...others] }) {
  const isLast = shape[1] !== 1 && shape[1] !== 3 && (shape[3] === 1 || shape[3] === 3);
  const [channels = 3, height, width] = (isLast ? [shape[3], shape[1], shape[2]] : shape.slice(1)).map(fixed);
  const isPicture = shape.length === 4 && (channels === 1 || channels === 3);
  if (others.length || !isPicture || (type !== 'float32' && type !== 'float16' && type !== 'uint8'))
    throw new Error(`this page needs a model whose only input is a picture, and this one takes ${type} [${shape}]`);
  return { type, width, height, layout: isLast ? 'NHWC' : 'NCHW', channels: channels === 1 ? 'grey' : 'rgb' };
}

export class LiveModel {
  /**
   * @param {InferenceSession} session
   * @param {GPUDevice | undefined} device
   */
  constructor(session, device) {
    this.session = session;
    this.device = device;
    this.form = formOf(session);
  }

  /**
   * @param {File | string} file
   * @param {string} provider
   */
  static async open(file, provider) {
    const session = await InferenceSession.create(file, {
      executionProviders: [provider],
      preferredOutputLocation: 'gpu-buffer',
    });
    try {
      return new LiveModel(
        session,
        session.backend === 'webgpu' ? /** @type {GPUDevice} */ (await env.webgpu.device) : undefined,
      );
    } catch (error) {
      await session.release();
      throw error;
    }
  }

  /**
   * A first guess at how an output is meant to be seen.
   * @param {string} output
   * @returns {Look}
   */
  lookOf(output) {
    const { type = '', shape = [] } = this.session.outputMetadata.find(({ name }) => name === output) ?? {};
    const channels = shape.length < 4 ? 1 : shape[this.form.layout === 'NHWC' ? 3 : 1];
    if (channels === 3) return 'picture';
    if (channels !== 1 || !type.startsWith('float')) return 'classes';
    return /mask|edge|alpha|matte/i.test(output) ? 'mask' : 'depth';
  }

  /**
   * @param {HTMLVideoElement} video
   * @param {HTMLCanvasElement} canvas
   * @param {Settings} settings
   */
  async answer(video, canvas, { output, as, opacity, width, pixels }) {
    const { session, device, form } = this;
    const size = !form.width && !form.height && { width, multiple: MULTIPLE };
    const { tensor, mapping } = toTensor(video, { ...form, ...size, ...PIXELS[pixels], device });
    const results = await session.run({ [session.inputNames[0]]: tensor }, [output]).finally(() => tensor.dispose());
    const result = results[output];
    try {
      const layout = result.dims.length === 4 ? form.layout : 'NCHW';
      draw(canvas, result, { as, opacity, mapping, layout, device, ...(as === 'picture' && PIXELS[pixels]) });
    } finally {
      result.dispose();
    }
    // Nothing else waits for the GPU, and frames would pile up in its queue.
    await device?.queue.onSubmittedWorkDone();
  }
}
