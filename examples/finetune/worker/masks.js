// Labels and masks as files: a byte for each pixel, and a page for each slice.
import { media } from './libraries.js';

/** @typedef {import('./images.js').Image['facts']} Facts */

/** @type {(planes: Uint8Array[], size: Facts) => Promise<Uint8Array<ArrayBuffer>>} */
export const encodePlanes = (planes, { width, height }) =>
  media.encodeTiff(planes.map((plane) => ({ width, height, channels: [plane], maxValue: 255 })));

/** Some programs save a grey picture as colour. @param {import('dunlin/media').Raster} raster */
function numbersOf({ indices, channels: [first, ...others] }) {
  if (indices) return indices;
  if (others.every((other) => other.every((value, pixel) => value === first[pixel]))) return first;
  throw new Error('it is in colour, and must have one number for each pixel');
}

/** @type {(blob: Blob, image: Facts) => Promise<ArrayLike<number>[]>} */
async function readPlanes(blob, { width, height, slices }) {
  const file = await media.openImage(blob);
  if (file.slices !== 1 && file.slices !== slices)
    throw new Error(`it has ${file.slices} slices, and the image has ${slices}`);
  const planes = [];
  for (let slice = 0; slice < file.slices; slice++) {
    const raster = await file.read(slice);
    const fits = raster.width === width && raster.height === height;
    if (!fits) throw new Error(`it is ${raster.width} × ${raster.height}, and the image is ${width} × ${height}`);
    planes.push(numbersOf(raster));
  }
  return planes;
}

/** @type {(planes: ArrayLike<number>[], most: number) => number | undefined} */
const firstOutside = (planes, most) =>
  planes
    .map((plane) =>
      Array.prototype.find.call(plane, (value) => !(Number.isInteger(value) && value >= 0 && value <= most)),
    )
    .find((value) => value !== undefined);

/**
 * In a file of labels 0 is unlabelled, 1 the background and 2 the first class. In a mask 0 is the background and 1 the
 * first class; if it has larger numbers than there are classes, such as 255 or one for each object, all are the first class.
 * @param {Blob} blob
 * @param {'labels' | 'mask'} kind
 * @param {Facts} image
 * @param {number} classCount
 */
export async function decodeLabels(blob, kind, image, classCount) {
  const planes = await readPlanes(blob, image);
  const outside = firstOutside(planes, kind === 'mask' ? classCount - 1 : classCount);
  const isMerged = outside !== undefined;
  if (kind === 'labels' && isMerged) {
    throw new Error(
      `it has the value ${outside}, and labels go from 0 to ${classCount}. If it is a mask, load it as one`,
    );
  }
  const labelOf = (/** @type {number} */ value) =>
    kind === 'labels' ? value : 1 + (isMerged ? Number(value !== 0) : value);
  return { planes: planes.map((plane) => Uint8Array.from(plane, labelOf)), isMerged };
}
