// Reads a model's output on the CPU, a row of the view at a time.
import { fromHalf } from './halves.js';
import type { Raster } from './raster.js';
import { type Axis, type View, type ViewOptions, viewOf } from './view.js';

/** A `Tensor`, or a plain object like one. */
export interface Output {
  readonly type: string;
  readonly dims: readonly number[];
  readonly data: ArrayLike<unknown>;
  readonly location?: string;
  readonly gpuBuffer?: unknown;
}

export interface LabelOptions extends ViewOptions {
  /** One channel of scores gives class 1 where it is above this. The default is 0.5; logits need 0. */
  threshold?: number;
}

/** For each pixel of an axis, two places in the elements and the second one's share. Unseen pixels have NaN. */
interface Neighbours {
  first: Int32Array;
  second: Int32Array;
  share: Float32Array;
}

function neighboursOf({ start, step, least, most, stride }: Axis, length: number, isSmooth: boolean): Neighbours {
  const [first, second, share] = [new Int32Array(length), new Int32Array(length), new Float32Array(length)];
  const clamped = (index: number): number => stride * Math.min(Math.max(index, Math.floor(least)), Math.ceil(most) - 1);
  for (let i = 0; i < length; i++) {
    const centre = (i + 0.5) * step + start;
    const place = isSmooth ? centre - 0.5 : Math.floor(centre);
    [first[i], second[i]] = [clamped(Math.floor(place)), clamped(Math.floor(place) + 1)];
    share[i] = centre >= least && centre < most ? place - Math.floor(place) : Number.NaN;
  }
  return { first, second, share };
}

export function numbersOf(output: Output): ArrayLike<number> {
  if (output.location === 'gpu-buffer')
    throw new Error('the tensor is on a GPU: call its getData(), or give draw the device');
  const { type, dims, data } = output;
  if (data.length !== dims.reduce((count, size) => count * size))
    throw new RangeError(`dims [${dims}] do not fit a data length of ${data.length}`);
  if (type === 'float16' && data instanceof Uint16Array) return Float32Array.from(data, fromHalf);
  if (type === 'int64' || type === 'uint64') return Float64Array.from(data as BigInt64Array, Number);
  if (/^(float(16|32|64)|u?int(8|16|32)|bool)$/.test(type)) return data as Float32Array;
  throw new TypeError(`a ${type} tensor cannot be read as a picture`);
}

/** A share of 0 gives the first exactly, even beside an infinity. */
const blend = (first: number, second: number, share: number): number =>
  share === 0 ? first : first + (second - first) * share;

/** The output's row that begins at `start`, at the view's width. */
function readAcross(
  numbers: ArrayLike<number>,
  start: number,
  { first, second, share }: Neighbours,
  row: Float64Array,
): void {
  for (let x = 0; x < row.length; x++) {
    const left = numbers[start + (first[x] as number)] as number;
    row[x] = blend(left, numbers[start + (second[x] as number)] as number, share[x] as number);
  }
}

/** Gives one channel of a row of the view, in an array that is used again. Unseen pixels are NaN. */
export function rowReader(numbers: ArrayLike<number>, view: View): (y: number, channel: number) => Float64Array {
  const across = neighboursOf(view.x, view.width, view.isSmooth);
  const down = neighboursOf(view.y, view.height, view.isSmooth);
  // Each channel keeps an even and an odd row of the output, which serve every row of the view between them.
  const kept = Array.from({ length: 2 * view.channels }, () => ({ place: -1, row: new Float64Array(view.width) }));
  const rowAt = (place: number, channel: number): Float64Array => {
    const slot = kept[2 * channel + ((place / view.y.stride) % 2)] as (typeof kept)[number];
    if (slot.place !== place) readAcross(numbers, channel * view.channelStride + place, across, slot.row);
    slot.place = place;
    return slot.row;
  };
  const blended = new Float64Array(view.width);
  return (y, channel) => {
    const [above, share] = [rowAt(down.first[y] as number, channel), down.share[y] as number];
    if (share === 0) return above;
    const below = rowAt(down.second[y] as number, channel);
    for (let x = 0; x < blended.length; x++) blended[x] = blend(above[x] as number, below[x] as number, share);
    return blended;
  };
}

/** Writes the class of each pixel of row `y`. A tie goes to the lowest, and an unseen pixel is 0. */
export function labelReader(numbers: ArrayLike<number>, view: View, threshold = 0.5) {
  const read = rowReader(numbers, view);
  const best = new Float64Array(view.width);
  const ofOneChannel = (y: number, labels: Uint8Array | Uint16Array): void => {
    const row = read(y, 0);
    for (let x = 0; x < row.length; x++)
      labels[x] = view.isSmooth ? Number((row[x] as number) > threshold) : Math.max(0, row[x] as number);
  };
  const ofScores = (y: number, labels: Uint8Array | Uint16Array): void => {
    best.fill(-Infinity);
    labels.fill(0);
    for (let channel = 0; channel < view.channels; channel++) {
      const row = read(y, channel);
      for (let x = 0; x < row.length; x++) {
        if (!((row[x] as number) > (best[x] as number))) continue;
        best[x] = row[x] as number;
        labels[x] = channel;
      }
    }
  };
  return view.channels === 1 ? ofOneChannel : ofScores;
}

export function rangeOf(numbers: ArrayLike<number>): [least: number, most: number] {
  let [least, most] = [Infinity, -Infinity];
  for (let i = 0; i < numbers.length; i++) {
    const value = numbers[i] as number;
    if (!Number.isFinite(value)) continue;
    if (value < least) least = value;
    if (value > most) most = value;
  }
  return [least, most];
}

/**
 * The class of each pixel, as a raster of one channel. Several channels are scores, of which the highest wins. One
 * channel of reals is held to the threshold, and one of whole numbers has the classes themselves.
 */
export function toLabels(output: Output, options: LabelOptions = {}): Raster {
  const [view, numbers] = [viewOf(output, options), numbersOf(output)];
  const { width, height } = view;
  const highest = view.channels === 1 && !view.isSmooth ? rangeOf(numbers)[1] : view.channels - 1;
  if (highest > 65535) throw new RangeError(`class ${highest} is above the limit of 65535`);
  const labels = new (highest > 255 ? Uint16Array : Uint8Array)(width * height);
  const read = labelReader(numbers, view, options.threshold);
  for (let y = 0; y < height; y++) read(y, labels.subarray(y * width, (y + 1) * width));
  return { width, height, channels: [labels], maxValue: highest > 255 ? 65535 : 255 };
}
