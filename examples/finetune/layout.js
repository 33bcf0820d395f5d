// How pictures and labels become a segmentation model's tensors. Such a model takes [1, channels, height, width],
// with or without a depth of 1 before the height, and gives a logit for each class and pixel. Its output may be
// smaller than its input, by an equal margin on each side.
import { Tensor } from 'dunlin';

/** Among labels, a class is its number from 1. */
export const UNLABELLED = 0;
export const BACKGROUND = 255;

/** @typedef {{ dims: readonly number[], channels: number, height: number, width: number }} Layout */

/**
 * @param {readonly number[]} dims
 * @returns {Layout}
 */
export function layoutOf(dims) {
  const [height, width] = dims.slice(-2);
  const isPlane = dims[0] === 1 && (dims.length === 4 || (dims.length === 5 && dims[2] === 1));
  if (!isPlane) throw new Error(`this page needs tensors of [1, channels, height, width], and the model has [${dims}]`);
  return { dims, channels: dims[1], height, width };
}

/**
 * The model's input, with `size` for a height and width that it leaves free.
 * @param {import('dunlin').Trainer} trainer
 * @param {number} size
 */
export function inputLayout({ inputMetadata }, size) {
  if (inputMetadata.length !== 1) throw new Error(`this page needs a model with 1 input, not ${inputMetadata.length}`);
  const { shape } = inputMetadata[0];
  return layoutOf(shape.map((fixed, axis) => (typeof fixed === 'number' ? fixed : axis < shape.length - 2 ? 1 : size)));
}

/** @param {Layout} layout */
export const zeros = ({ dims, channels, height, width }) =>
  new Tensor('float32', new Float32Array(channels * height * width), dims);

/**
 * Draws the middle of a picture, so that it fills the canvas.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap} picture
 */
export function drawPicture(canvas, picture) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const side = Math.min(picture.width, picture.height);
  const [left, top] = [(picture.width - side) / 2, (picture.height - side) / 2];
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, left, top, side, side, 0, 0, canvas.width, canvas.height);
  return context;
}

/**
 * The picture at the output's size, mirrored into the margin, from -1 to 1. It is grey unless there are 3 channels.
 * @param {ImageBitmap} picture
 * @param {Layout} input
 * @param {Layout} output
 */
export function toInput(picture, input, { width, height }) {
  const canvas = Object.assign(document.createElement('canvas'), { width, height });
  const pixels = drawPicture(canvas, picture).getImageData(0, 0, width, height).data;
  /** @type {(at: number, outer: number, inner: number) => number} */
  const mirror = (at, outer, inner) => {
    const place = Math.abs(at - ((outer - inner) >> 1)) % (2 * inner);
    return Math.min(place, 2 * inner - 1 - place);
  };
  const tensor = zeros(input);
  for (let i = 0; i < tensor.size; i++) {
    const row = Math.floor(i / input.width);
    const at =
      4 * (width * mirror(row % input.height, input.height, height) + mirror(i % input.width, input.width, width));
    const grey = 0.299 * pixels[at] + 0.587 * pixels[at + 1] + 0.114 * pixels[at + 2];
    tensor.data[i] = (input.channels === 3 ? pixels[at + Math.floor(row / input.height)] : grey) / 127.5 - 1;
  }
  return tensor;
}

/**
 * The mask has one channel, which the loss broadcasts.
 * @param {Uint8Array} labels
 * @param {Layout} output
 */
export function toLabels(labels, output) {
  const target = zeros(output);
  for (const [pixel, label] of labels.entries()) {
    if (label !== UNLABELLED && label <= output.channels) target.data[(label - 1) * labels.length + pixel] = 1;
  }
  const painted = Float32Array.from(labels, (label) => Number(label !== UNLABELLED));
  return { target, mask: new Tensor('float32', painted, [output.height, output.width]) };
}
