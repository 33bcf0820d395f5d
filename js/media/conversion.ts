// The options of `toTensor`, checked and worked out once for the CPU and the GPU alike. A sample is put over the
// background, mixed into the tensor's channels, resized, windowed to lie from 0 to 1, and normalised.
import { numbersPerChannel, oneOf, perChannel } from './checks.js';
import { type Fitting, frameOf, type Mapping, mappingFor } from './geometry.js';
import { checkSize, type Size } from './raster.js';
import { FILTERS, type Filter, type Taps, tapsFor } from './resample.js';
import type { WebGpu } from './tensor.js';

export type Layout = 'NCHW' | 'NHWC';
export type Window = readonly [low: number, high: number];
export type Channels = 'rgb' | 'bgr' | 'grey' | 'gray' | readonly number[];

export interface TensorOptions extends Fitting {
  /** By name, or as a list of the picture's own channels, from 0. The default is 'rgb'. */
  channels?: Channels;
  /** The samples that become 0 and 1, in the picture's own units; or a pair for each channel. Others are clamped. */
  window?: Window | readonly Window[];
  /** An element is (value * scale - mean) / std. `scale` is 1 by default, and 255 for uint8. */
  scale?: number;
  mean?: number | readonly number[];
  std?: number | readonly number[];
  filter?: Filter;
  layout?: Layout;
  type?: 'float32' | 'float16' | 'uint8';
  /** The grey or colour behind transparent pixels, from 0 to 255. The default is white. */
  background?: number | readonly number[];
  /** The grey of a letterbox's bars, from 0 to 255. The default is black. */
  fill?: number;
  /** Makes the tensor on this device, with no copy to the CPU. */
  device?: WebGpu<'GPUDevice'>;
}

export interface Depth extends Size {
  channels: number;
  maxValue: number;
  /** Reals have no range to be clamped to, unless a window gives one. */
  isReal: boolean;
}

/** One channel of the tensor. */
export interface Channel {
  /** The weight of each of the picture's channels. */
  mix: number[];
  window: Window;
  /** An element is `value * gain + bias`. */
  gain: number;
  bias: number;
}

export interface Conversion {
  mapping: Mapping;
  across: Taps;
  down: Taps;
  channels: Channel[];
  clamps: boolean;
  /** For each of the picture's channels, in its units. */
  background: number[];
  /** From 0 to 1. */
  fill: number;
  layout: Layout;
  type: NonNullable<TensorOptions['type']>;
  dims: number[];
}

/** ITU-R BT.601, as in Pillow. */
const LUMA = [0.299, 0.587, 0.114];

/** A grey picture serves as any of the colours. Channels that are not red, green and blue weigh alike in grey. */
export function mixesFor(channels: Channels, count: number): number[][] {
  const isNamed = typeof channels === 'string';
  if (isNamed) oneOf('channels', channels, ['rgb', 'bgr', 'grey', 'gray']);
  if (channels === 'grey' || channels === 'gray') return [count === 3 ? LUMA : Array(count).fill(1 / count)];
  const list = isNamed ? { rgb: [0, 1, 2], bgr: [2, 1, 0] }[channels] : channels;
  const chosen = isNamed && count === 1 ? [0, 0, 0] : list;
  if (!chosen.length || !chosen.every((index) => Number.isInteger(index) && index >= 0 && index < count))
    throw new RangeError(
      `channels asks for ${String(channels) || 'none'}, and the picture has ${count}, numbered from 0`,
    );
  return chosen.map((index) => Array.from({ length: count }, (_, channel) => Number(channel === index)));
}

function windowsFor(window: NonNullable<TensorOptions['window']>, count: number): readonly Window[] {
  const windows = (Array.isArray(window[0]) ? window : [window]) as readonly Window[];
  const isSound = (pair: Window): boolean => pair.length === 2 && pair.every(Number.isFinite) && pair[0] !== pair[1];
  if (windows.every(isSound)) return perChannel('window', windows, count);
  throw new RangeError('window must be two different numbers, or such a pair for each channel');
}

function channelsFor(picture: Depth, options: TensorOptions): Channel[] {
  const mixes = mixesFor(options.channels ?? 'rgb', picture.channels);
  const windows = windowsFor(options.window ?? [0, picture.maxValue], mixes.length);
  const scales = numbersPerChannel('scale', options.scale ?? (options.type === 'uint8' ? 255 : 1), mixes.length);
  const means = numbersPerChannel('mean', options.mean ?? 0, mixes.length);
  const stds = numbersPerChannel('std', options.std ?? 1, mixes.length);
  if (stds.includes(0)) throw new RangeError('std cannot be 0');
  return mixes.map((mix, i) => {
    const [scale, mean, std] = [scales[i], means[i], stds[i]] as [number, number, number];
    return { mix, window: windows[i] as Window, gain: scale / std, bias: -mean / std };
  });
}

function backgroundFor({ channels, maxValue }: Depth, background: number | readonly number[]): number[] {
  const levels = [background].flat();
  const asGrey =
    channels === 1 && levels.length === 3 && levels.reduce((sum, level, i) => sum + level * (LUMA[i] as number), 0);
  return numbersPerChannel('background', asGrey === false ? levels : asGrey, channels).map(
    (level) => (level / 255) * maxValue,
  );
}

export function conversionFor(picture: Depth, options: TensorOptions): Conversion {
  const mapping = mappingFor({ width: picture.width, height: picture.height }, options);
  const frame = frameOf(mapping.region, options);
  const channels = channelsFor(picture, options);
  checkSize(mapping.tensor, channels.length);
  const filter = oneOf('filter', options.filter ?? 'bilinear', Object.keys(FILTERS) as Filter[]);
  const layout = oneOf('layout', options.layout ?? 'NCHW', ['NCHW', 'NHWC']);
  const { width, height } = mapping.tensor;
  return {
    mapping,
    across: tapsFor(mapping, frame, 'x', filter),
    down: tapsFor(mapping, frame, 'y', filter),
    channels,
    clamps: !picture.isReal || options.window !== undefined,
    background: backgroundFor(picture, options.background ?? 255),
    fill: (numbersPerChannel('fill', options.fill ?? 0, 1)[0] as number) / 255,
    layout,
    type: oneOf('type', options.type ?? 'float32', ['float32', 'float16', 'uint8']),
    dims: layout === 'NCHW' ? [1, channels.length, height, width] : [1, height, width, channels.length],
  };
}
