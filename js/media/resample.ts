// Resizing, as Pillow does it: each axis in turn, with a filter that widens as the picture shrinks.
import type { Mapping } from './geometry.js';
import type { Samples, Size } from './raster.js';

export type Filter = keyof typeof FILTERS;

export const FILTERS = {
  nearest: { radius: 0, weigh: () => 1 },
  bilinear: { radius: 1, weigh: (x: number) => Math.max(0, 1 - x) },
  // Keys' cubic, with a = -0.5.
  bicubic: {
    radius: 2,
    weigh: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0),
  },
};

/** Element i is a weighted sum of `counts[i]` samples from `starts[i]`. A letterbox's bars have none. */
export interface Taps {
  starts: Int32Array;
  counts: Int32Array;
  /** `stride` for each element. */
  weights: Float32Array;
  stride: number;
}

/** `frame` is the tensor's size before padding, whose last element is repeated. */
export function tapsFor({ region, box, tensor }: Mapping, frame: Size, axis: 'x' | 'y', filter: Filter): Taps {
  const side = axis === 'x' ? 'width' : 'height';
  const [length, scale] = [tensor[side], region[side] / box[side]];
  const { radius, weigh } = FILTERS[scale === 1 ? 'nearest' : filter];
  const spread = Math.max(1, scale);
  const stride = 2 * Math.ceil(radius * spread) + 1;
  const [starts, counts, weights] = [new Int32Array(length), new Int32Array(length), new Float32Array(length * stride)];
  for (let i = 0; i < length; i++) {
    const place = Math.min(i, frame[side] - 1) - box[axis];
    if (place < 0 || place >= box[side]) continue;
    const centre = (place + 0.5) * scale;
    const start = radius ? Math.max(0, Math.floor(centre - radius * spread + 0.5)) : Math.floor(centre);
    const end = radius ? Math.min(region[side], Math.floor(centre + radius * spread + 0.5)) : start + 1;
    const raw = Array.from({ length: end - start }, (_, k) => weigh(Math.abs(start + k + 0.5 - centre) / spread));
    const total = raw.reduce((sum, weight) => sum + weight);
    [starts[i], counts[i]] = [region[axis] + start, raw.length];
    weights.set(
      raw.map((weight) => weight / total),
      i * stride,
    );
  }
  return { starts, counts, weights, stride };
}

function resampleRow(samples: Samples | Float32Array, { starts, counts, weights, stride }: Taps): Float32Array {
  const row = new Float32Array(starts.length);
  for (let x = 0; x < row.length; x++) {
    const start = starts[x] as number;
    const count = counts[x] as number;
    let sum = 0;
    for (let k = 0; k < count; k++) sum += (weights[x * stride + k] as number) * (samples[start + k] as number);
    row[x] = sum;
  }
  return row;
}

/** Gives the resized rows in order, in one array that is used again. Only the source's rows in reach are kept. */
export function* resample(rowAt: (y: number) => Samples, across: Taps, down: Taps): Generator<Float32Array> {
  const recent: { y: number; row: Float32Array }[] = [];
  const sums = new Float32Array(across.starts.length);
  for (let i = 0; i < down.starts.length; i++) {
    sums.fill(0);
    for (let k = 0; k < (down.counts[i] as number); k++) {
      const y = (down.starts[i] as number) + k;
      if (recent[y % down.stride]?.y !== y) recent[y % down.stride] = { y, row: resampleRow(rowAt(y), across) };
      addScaled(sums, recent[y % down.stride]?.row as Float32Array, down.weights[i * down.stride + k] as number);
    }
    yield sums;
  }
}

export function addScaled(sums: Float32Array, samples: Samples, weight: number): void {
  for (let x = 0; x < sums.length; x++) sums[x] = (sums[x] as number) + weight * (samples[x] as number);
}
