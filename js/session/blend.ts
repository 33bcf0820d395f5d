// Overlap-and-blend, as nnU-Net does it: the model runs on overlapping windows, and their outputs are averaged with
// Gaussian weights. The windows form a grid, so the weights and their sums are products of one factor for each axis.
import { type InferenceSession, Tensor } from 'onnxruntime-common';
import { checkKind, checkNumber, checkWhole, refuseRest } from '../base/checks.js';
import { failure, nextTask } from '../base/platform.js';
import { about, type Fetches, type Handler, type RunSettings } from '../host/handler.js';
import { checkedData, typeOf } from '../wasm/tensors.js';

export interface Blend {
  /** The sizes of a window, along the inputs' last axes. The default is the model's own, after its first two. */
  window?: readonly number[];
  /** The least share of a window that the next one covers too. The default is 0.5. */
  overlap?: number;
}

type Sizes = readonly number[];

const product = (sizes: Sizes): number => sizes.reduce((count, size) => count * size, 1);
const at = (list: ArrayLike<number>, index: number): number => list[index] as number;
const withLast = (dims: Sizes, last: Sizes): number[] => [...dims.slice(0, -last.length), ...last];

/** Evenly spread, from one edge to the other. */
function startsAlong(length: number, size: number, overlap: number): number[] {
  const steps = Math.ceil(Math.max(length - size, 0) / Math.max(size * (1 - overlap), 1));
  return Array.from({ length: steps + 1 }, (_, i) => i && Math.round((i * (length - size)) / steps));
}

/** For each window along an axis, its weights. Those at one place add up to 1. */
function weightsAlong(starts: Sizes, size: number): Float64Array[] {
  const bell = Float64Array.from({ length: size }, (_, i) => Math.exp(-32 * ((i + 0.5) / size - 0.5) ** 2));
  const sums = new Float64Array(at(starts, starts.length - 1) + size);
  for (const start of starts) for (let i = 0; i < size; i++) sums[start + i] = at(sums, start + i) + at(bell, i);
  return starts.map((start) => bell.map((weight, i) => weight / at(sums, start + i)));
}

/** Visits each row of a window that lies inside the whole: where it starts in both, its length, and its place. */
function eachRow(whole: Sizes, window: Sizes, start: Sizes, visit: (...row: [number, number, number, Sizes]) => void) {
  const first = whole.length - start.length;
  const walk = (axis: number, inWhole: number, inWindow: number, place: number[]): void => {
    const from = start[axis - first] ?? 0;
    const count = Math.min(at(window, axis), at(whole, axis) - from);
    const [a, b] = [inWhole * at(whole, axis) + from, inWindow * at(window, axis)];
    if (axis === whole.length - 1) visit(a, b, count, place);
    else for (let i = 0; i < count; i++) walk(axis + 1, a + i, b + i, axis < first ? place : [...place, i]);
  };
  walk(0, 0, 0, []);
}

/** What lies past the edge of a small input is zero. */
function cut(feed: Tensor, window: Sizes, start: Sizes): Tensor {
  const [type, dims] = [typeOf(feed), withLast(feed.dims, window)];
  const from = checkedData(feed, type) as Uint8Array;
  const data = new type.array(new ArrayBuffer(product(dims) * from.BYTES_PER_ELEMENT), 0, product(dims)) as Uint8Array;
  eachRow(feed.dims, dims, start, (a, b, count) => data.set(from.subarray(a, a + count), b));
  return { type: feed.type, dims, data } as unknown as Tensor;
}

/** One output, which may be a whole number of times finer than the input. */
class Mosaic {
  readonly whole: Tensor;
  private readonly starts: number[][];
  private readonly weights: Float64Array[][];

  constructor({ type, dims }: Tensor, lengths: Sizes, window: Sizes, starts: readonly Sizes[]) {
    const sizes = dims.slice(-window.length);
    const scales = window.map((size, axis) => at(sizes, axis) / size);
    if (type !== 'float32' || !scales.every((scale) => scale && Number.isInteger(scale)))
      throw new Error(`only float32 that covers the window [${window}] can be blended, not ${type} [${dims}]`);
    const wholeDims = withLast(
      dims,
      lengths.map((length, axis) => length * at(scales, axis)),
    );
    this.whole = new Tensor(new Float32Array(product(wholeDims)), wholeDims);
    this.starts = starts.map((list, axis) => list.map((start) => start * at(scales, axis)));
    this.weights = this.starts.map((list, axis) => weightsAlong(list, at(sizes, axis)));
  }

  add(dims: Sizes, part: Float32Array, place: Sizes): void {
    const sum = this.whole.data as Float32Array;
    const weights = place.map((index, axis) => this.weights[axis]?.[index] as Float64Array);
    const along = weights.pop() as Float64Array;
    const start = place.map((index, axis) => this.starts[axis]?.[index] as number);
    eachRow(this.whole.dims, dims, start, (a, b, count, row) => {
      const across = product(weights.map((list, axis) => at(list, at(row, axis))));
      for (let i = 0; i < count; i++) sum[a + i] = at(sum, a + i) + across * at(along, i) * at(part, b + i);
    });
  }
}

function checkBlend(blend: Blend, { inputMetadata }: Handler): { window: Sizes; overlap: number } {
  checkKind('blend', 'an object', typeof blend === 'object');
  const own = inputMetadata[0]?.shape.slice(2);
  const { window = own?.every(Number.isInteger) ? (own as Sizes) : [], overlap = 0.5, ...rest } = blend;
  refuseRest('blend', rest);
  checkKind('blend.window', "a list of sizes, unless the model's are fixed", Array.isArray(window) && window.length);
  for (const size of window) checkWhole('a size in blend.window', size, 1);
  checkNumber('blend.overlap', overlap, 'from 0 to below 1', (share) => share >= 0 && share < 1);
  return { window, overlap };
}

/** @internal The inputs whose last sizes are those of the first are cut. Any others go whole to each window. */
export async function runBlended(
  handler: Handler,
  feeds: InferenceSession.FeedsType,
  fetches: Fetches | undefined,
  blend: Blend,
  { signal, onProgress, writers }: RunSettings,
): Promise<Record<string, Tensor>> {
  const { window, overlap } = checkBlend(blend, handler);
  if (writers || [...(fetches?.values() ?? [])].some(Boolean)) throw new TypeError('a blend makes its own outputs');
  const name = handler.inputMetadata[0]?.name ?? '';
  const lengths = feeds[name]?.dims?.slice(-window.length) ?? [];
  if (lengths.length < window.length) throw new TypeError(`input "${name}" must have the axes of blend.window`);
  const starts = lengths.map((length, axis) => startsAlong(length, at(window, axis), overlap));
  const counts = starts.map(({ length }) => length);
  const mosaics = new Map<string, Mosaic>();

  for (let done = 0, total = product(counts); done < total; done++) {
    const place = counts.map((count, axis) => Math.floor(done / product(counts.slice(axis + 1))) % count);
    const start = place.map((index, axis) => starts[axis]?.[index] as number);
    const parts = Object.entries(feeds).map(([input, feed]) => {
      try {
        return [input, String(feed?.dims?.slice(-window.length)) === String(lengths) ? cut(feed, window, start) : feed];
      } catch (cause) {
        throw failure(`input "${input}"`, cause);
      }
    });
    for (const [output, part] of Object.entries(await handler.run(Object.fromEntries(parts), fetches, { signal }))) {
      const mosaic = mosaics.get(output) ?? about(output, () => new Mosaic(part, lengths, window, starts));
      mosaics.set(output, mosaic);
      mosaic.add(part.dims, (await part.getData(true)) as Float32Array, place);
    }
    await onProgress?.({ done: done + 1, total });
    await nextTask();
  }
  return Object.fromEntries(Array.from(mosaics, ([output, { whole }]) => [output, whole]));
}
