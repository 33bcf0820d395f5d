// The sizes that a segmentation model takes. It has one input of [batch, channels, height, width], with or without a
// depth of 1 before the height, and gives logits of the same form, perhaps without a margin on each side. No file
// says which sizes fit its poolings, so they are found by trying.
import { dunlin } from './libraries.js';
import { freeSizes } from './onnx.js';

/** The first size that fits is looked for between these, and the next no further on than `MOST_STRIDE`. */
const [FIRST_SIZE, LAST_SIZE, MOST_STRIDE] = [64, 320, 64];

/**
 * @typedef {object} Geometry
 * @property {boolean} hasDepth
 * @property {boolean} takesBatches
 * @property {number} inputs channels
 * @property {number} outputs channels
 * @property {number} size one that fits
 * @property {number} stride between the sizes that fit
 * @property {number} margin what the output lacks, on both sides together
 */

/** @type {(form: { hasDepth: boolean }, batch: number, channels: number, height: number, width: number) => number[]} */
export const dimsOf = ({ hasDepth }, batch, channels, height, width) => [
  batch,
  channels,
  ...(hasDepth ? [1] : []),
  height,
  width,
];

/** Whether the sizes that fit are the multiples of a number, and the output is as large. @param {Geometry} geometry */
export const keepsSize = ({ size, stride, margin }) => margin === 0 && size % stride === 0;

/** @type {(geometry: Geometry, wanted: number, round?: (x: number) => number) => number} */
export const fittingSize = ({ size, stride }, wanted, round = Math.ceil) =>
  size + stride * Math.max(0, round((wanted - size) / stride));

/** @param {readonly (number | string)[]} shape */
function checkIsPlane(shape) {
  /** @param {number | string} size */
  const mayBeOne = (size) => size === 1 || typeof size === 'string';
  const isPlane = mayBeOne(shape[0]) && (shape.length === 4 || (shape.length === 5 && mayBeOne(shape[2])));
  if (!isPlane)
    throw new Error(`this page needs tensors of [1, channels, height, width], and the model has [${shape}]`);
}

/** @param {import('dunlin').InferenceSession} session */
function formOf({ inputMetadata }) {
  if (inputMetadata.length !== 1) throw new Error(`this page needs a model with 1 input, not ${inputMetadata.length}`);
  const [{ type, shape }] = inputMetadata;
  checkIsPlane(shape);
  if (type !== 'float32') throw new Error(`this page needs an input of float32, not ${type}`);
  const isFixed = shape.slice(-2).some((size) => typeof size === 'number');
  return { hasDepth: shape.length === 5, takesBatches: shape[0] !== 1, inputs: Number(shape[1]) || 1, isFixed };
}

/**
 * The first size in a range that runs, and whose output `suits`. Otherwise, the first error.
 * @param {import('dunlin').InferenceSession} session
 * @param {[number, number]} range
 * @param {(margin: number) => boolean} suits
 */
async function firstThatFits(session, [from, to], suits) {
  const form = formOf(session);
  let failure;
  for (let size = from; size <= to; size++) {
    const zeros = new dunlin.Tensor(
      new Float32Array(form.inputs * size * size),
      dimsOf(form, 1, form.inputs, size, size),
    );
    const [name] = session.outputNames;
    const results = await session.run({ [session.inputNames[0]]: zeros }, [name]).catch((error) => {
      failure ??= error.message;
    });
    if (!results) continue;
    const { dims } = results[name];
    checkIsPlane(dims);
    const margin = size - dims[dims.length - 1];
    if (suits(margin)) return { size, margin, outputs: dims[1] };
  }
  const need = 'this page needs a model that takes pictures of many sizes, and gives a logit for each pixel';
  throw new Error(`${need}. Export it with a free height and width${failure ? ` (${failure})` : ''}`);
}

/**
 * @param {import('dunlin').InferenceSession} session
 * @returns {Promise<Geometry>}
 */
async function probe(session) {
  const first = await firstThatFits(session, [FIRST_SIZE, LAST_SIZE], (margin) => margin >= 0 && margin % 2 === 0);
  /** @param {number} margin */
  const isSame = (margin) => margin === first.margin;
  const next = await firstThatFits(session, [first.size + 1, first.size + MOST_STRIDE], isSame);
  const stride = next.size - first.size;
  // An output at a lower resolution has the same margin at two neighbouring sizes, but not further on.
  await firstThatFits(session, [next.size + 2 * stride, next.size + 2 * stride], isSame);
  return { ...formOf(session), ...first, stride };
}

/**
 * @template T
 * @param {Blob | Uint8Array} model
 * @param {import('dunlin').InferenceSession.SessionOptions} options
 * @param {(session: import('dunlin').InferenceSession) => T | Promise<T>} use
 */
export async function withSession(model, options, use) {
  const session = await dunlin.InferenceSession.create(model, options);
  try {
    return await use(session);
  } finally {
    await session.release();
  }
}

/** The model, with a free height and width, and its geometry. @param {import('../../page.js').ModelFiles} files */
export async function readModel({ file, externalData }) {
  const { isFixed } = await withSession(file, { externalData }, formOf);
  const original = new Uint8Array(await file.arrayBuffer());
  const bytes = isFixed ? freeSizes(original) : original;
  return { bytes, geometry: await withSession(bytes, { externalData }, probe) };
}
