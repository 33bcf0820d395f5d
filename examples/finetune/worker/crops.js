// Batches of crops around the labels. Each crop is turned or mirrored, and its brightness and contrast vary a little.
import { dimsOf, fittingSize } from './geometry.js';
import { dunlin, media } from './libraries.js';

const BATCH = 4;
/** A crop's output has at least this side, and this many cells of the model's coarsest level across. */
const [LEAST_SIDE, LEAST_CELLS] = [64, 8];
/** The share of the crops that are around the latest edit, which is likely to be a correction. */
const LATEST_SHARE = 0.25;
const JITTER = 0.1;

/** @typedef {import('./images.js').Plane} Plane */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box */
/** @typedef {{ plane: Plane, pixels: Uint32Array }} Pool Some labelled pixels of a slice. */

/** @param {number} count */
const below = (count) => Math.floor(Math.random() * count);
/** @type {<T>(list: ArrayLike<T>) => T} */
const anyOf = (list) => list[below(list.length)];
const jitter = () => JITTER * (2 * Math.random() - 1);

/** @type {(at: number, length: number) => number} */
function mirror(at, length) {
  const place = (at < 0 ? -1 - at : at) % (2 * length);
  return Math.min(place, 2 * length - 1 - place);
}

/**
 * A box out of planes of this size, which are mirrored where it reaches past them.
 * @template {Float32Array | Uint8Array} Samples
 * @param {Samples} planes
 * @param {{ width: number, height: number }} size
 * @param {Box} box
 * @returns {Samples}
 */
export function cut(planes, { width, height }, box) {
  const count = planes.length / (width * height);
  const part = new /** @type {new (length: number) => Samples} */ (planes.constructor)(count * box.width * box.height);
  const columns = Int32Array.from({ length: box.width }, (_, x) => mirror(box.x + x, width));
  for (let row = 0, at = 0; row < count * box.height; row++) {
    const start = width * (height * Math.floor(row / box.height) + mirror(box.y + (row % box.height), height));
    for (const column of columns) part[at++] = planes[start + column];
  }
  return part;
}

/**
 * One of the eight symmetries of square planes. Its bits mirror the columns, mirror the rows, and swap the two.
 * @template {Float32Array | Uint8Array} Samples
 * @param {Samples} planes
 * @param {number} side
 * @param {number} symmetry
 */
function turn(planes, side, symmetry) {
  const turned = /** @type {Samples} */ (planes.slice());
  const [across, down] = symmetry & 4 ? [side, 1] : [1, side];
  for (let start = 0, at = 0; start < planes.length; start += side * side) {
    for (let y = 0; y < side; y++) {
      const row = start + down * (symmetry & 2 ? side - 1 - y : y);
      for (let x = 0; x < side; x++) turned[at++] = planes[row + across * (symmetry & 1 ? side - 1 - x : x)];
    }
  }
  return turned;
}

/** Where a crop starts, so that it holds the pixel and stays inside the picture if it can. */
const startAround = (/** @type {number} */ at, /** @type {number} */ side, /** @type {number} */ length) =>
  Math.max(0, Math.min(at - below(side), length - side));

/**
 * Only the part of the picture that the box needs is converted.
 * @param {import('dunlin/media').Raster} raster
 * @param {import('dunlin/media').TensorOptions} options
 * @param {Box} box
 */
function inputIn(raster, options, box) {
  const [x, y] = [Math.max(0, box.x), Math.max(0, box.y)];
  const [right, bottom] = [Math.min(raster.width, box.x + box.width), Math.min(raster.height, box.y + box.height)];
  const region = { x, y, width: right - x, height: bottom - y };
  const { tensor } = media.toTensor(raster, { ...options, region });
  return cut(/** @type {Float32Array} */ (tensor.data), region, { ...box, x: box.x - x, y: box.y - y });
}

/** @type {(pool: Pool, model: import('./model.js').Model, size: number) => Promise<{ input: Float32Array, labels: Uint8Array }>} */
async function cropAround({ plane, pixels }, model, size) {
  const raster = await plane.image.read(plane.slice);
  const { margin } = model.geometry;
  const [pixel, side, symmetry] = [anyOf(pixels), size - margin, below(8)];
  const x = startAround(pixel % raster.width, side, raster.width);
  const y = startAround(Math.floor(pixel / raster.width), side, raster.height);
  const outer = { x: x - margin / 2, y: y - margin / 2, width: size, height: size };
  const [gain, offset] = [1 + jitter(), jitter()];
  const input = inputIn(raster, model.optionsFor(plane.image.view), outer).map((value) => gain * value + offset);
  const labels = cut(plane.labels, raster, { x, y, width: side, height: side });
  return { input: turn(input, size, symmetry), labels: turn(labels, side, symmetry) };
}

/** For each class that has labels, where they are. @type {(planes: Plane[], classCount: number) => Pool[][]} */
const poolsByClass = (planes, classCount) =>
  Array.from({ length: classCount }, (_, index) =>
    planes.map((plane) => ({ plane, pixels: plane.pixelsByLabel[index + 1] })).filter(({ pixels }) => pixels?.length),
  ).filter((pools) => pools.length);

/** @type {<Samples extends Float32Array | Uint8Array>(parts: Samples[]) => Samples} */
function joined(parts) {
  const whole = Reflect.construct(parts[0].constructor, [parts.length * parts[0].length]);
  for (const [index, part] of parts.entries()) whole.set(part, index * part.length);
  return whole;
}

/**
 * A label is its class plus 1. Unlabelled pixels, and labels that the model has no class for, are masked out.
 * @param {import('./model.js').Model} model
 * @param {Uint8Array[]} crops
 * @param {number} side
 */
function toTargets({ geometry, isSigmoid, classCount }, crops, side) {
  const labels = joined(crops);
  const oneChannel = dimsOf(geometry, crops.length, 1, side, side);
  const dims = isSigmoid ? oneChannel : oneChannel.toSpliced(1, 1);
  const mask = new dunlin.Tensor(
    new Float32Array(labels).map((label) => Number(label > 0 && label <= classCount)),
    dims,
  );
  if (!isSigmoid)
    return {
      mask,
      target: new dunlin.Tensor(
        new Int32Array(labels).map((label) => label - 1),
        dims,
      ),
    };
  const ownLabels = Array.from({ length: geometry.outputs }, (_, channel) => channel + 2);
  const planes = crops.flatMap((crop) =>
    ownLabels.map((own) => new Float32Array(crop).map((label) => Number(label === own))),
  );
  return {
    mask,
    target: new dunlin.Tensor(joined(planes), dimsOf(geometry, crops.length, geometry.outputs, side, side)),
  };
}

/**
 * Each class is drawn as often as any other, however few labels it has.
 * @param {import('./model.js').Model} model
 * @param {Plane[]} planes
 * @param {Pool} [latest]
 */
export async function drawBatch(model, planes, latest) {
  const { geometry } = model;
  const classes = poolsByClass(planes, model.classCount);
  if (classes.length < 2) throw new Error('Paint at least two classes first, such as the background and one other.');
  const size = fittingSize(geometry, Math.max(LEAST_SIDE, LEAST_CELLS * geometry.stride) + geometry.margin);
  const drawPool = () => (latest?.pixels.length && Math.random() < LATEST_SHARE ? latest : anyOf(anyOf(classes)));
  const pools = Array.from({ length: geometry.takesBatches ? BATCH : 1 }, drawPool);
  const crops = await Promise.all(pools.map((pool) => cropAround(pool, model, size)));
  const inputs = joined(crops.map(({ input }) => input));
  const input = new dunlin.Tensor(inputs, dimsOf(geometry, crops.length, geometry.inputs, size, size));
  return {
    input,
    labels: toTargets(
      model,
      crops.map(({ labels }) => labels),
      size - geometry.margin,
    ),
  };
}
