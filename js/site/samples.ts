// Made-up inputs, for checking, warming and timing a model. They are the same each time.
import type { Tensor } from 'onnxruntime-common';
import { quoted } from '../base/text.js';
import { TYPE_BY_NAME } from '../base/types.js';
import type { Input } from './manifest.js';

export type Feeds = Record<string, Tensor>;

const HALF_OF_ONE_HALF = 0x3800;

/** Reals lie between 0 and 1. Integers are 1, which serves as a token, a mask and an index. */
export function madeUpTensor({ name, type, sample }: Input): Tensor {
  const { array, packed } = TYPE_BY_NAME.get(type) ?? {};
  const what = String(type) === 'undefined' ? 'declares no type' : `is of the type ${type}`;
  if (!array) throw new Error(`input ${quoted(name)} ${what}, so no sample can be made up for it`);
  const count = sample.reduce((product, size) => product * size, 1);
  const length = packed ? Math.ceil(count / 2) : count;
  const data = new array(new ArrayBuffer(length * array.BYTES_PER_ELEMENT), 0, length);
  for (let i = 0, state = 1; i < length; i++) {
    state = (state * 48271) % 0x7fffffff;
    if (type === 'float32' || type === 'float64') data[i] = state / 0x7fffffff;
    else if (type === 'float16') data[i] = HALF_OF_ONE_HALF + (state % 0x400);
    else if (type !== 'bool') data[i] = type.endsWith('int64') ? 1n : 1;
  }
  return { type, dims: sample, data } as Tensor;
}

export const madeUpFeeds = (inputs: readonly Input[]): Feeds =>
  Object.fromEntries(inputs.map((input) => [input.name, madeUpTensor(input)]));

export const median = (values: readonly number[]): number =>
  [...values].sort((a, b) => a - b)[values.length >> 1] as number;

export const formatTime = (time: number): string => `${time.toFixed(time < 10 ? 2 : time < 100 ? 1 : 0)} ms`;

export const formatBytes = (bytes: number): string =>
  bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

export const formatShape = (shape: readonly (number | string)[]): string =>
  `[${shape.map((size) => (size === '' ? '?' : size))}]`;
