// The options of `draw`, checked and worked out once for the CPU and the GPU alike.
import { numbersPerChannel, oneOf } from './checks.js';
import { alongRamp, CLASS_PALETTE } from './colours.js';
import type { TensorOptions, Window } from './conversion.js';
import type { LabelOptions } from './cpu-output.js';
import type { Colour } from './raster.js';
import type { WebGpu } from './tensor.js';
import type { View } from './view.js';

export interface DrawOptions extends LabelOptions, Pick<TensorOptions, 'scale' | 'mean' | 'std'> {
  /** The default is 'picture', for which `scale`, `mean` and `std` are undone. */
  as?: 'picture' | 'mask' | 'classes' | 'depth';
  /** The order of a picture's three channels. */
  channels?: 'rgb' | 'bgr';
  /** A mask's colour, a colour for each class, or the stops from the least depth to the greatest. */
  palette?: readonly Colour[];
  /** The depths at the palette's ends. By default they are the tensor's least and greatest. */
  range?: Window;
  /** From 0 to 1, which is the default. */
  opacity?: number;
  /** Draws with this device, which a tensor on a GPU needs. A canvas keeps to the kind of its first context. */
  device?: WebGpu<'GPUDevice'>;
}

export const KINDS = ['picture', 'labels', 'depth'] as const;

export interface Style {
  kind: (typeof KINDS)[number];
  /** For a picture's red, green and blue: the tensor's channel, and its level as `element * gain + bias`. */
  sources: number[];
  gains: number[];
  biases: number[];
  /** 256 colours, each as the bytes R, G, B and A. Labels past the end go round again, and miss out the background. */
  table: Uint32Array;
  alpha: number;
  threshold: number;
  range: Window | undefined;
}

export const pack = (red: number, green: number, blue: number, alpha: number): number =>
  red | (green << 8) | (blue << 16) | (alpha << 24);

function tableFor({ as, palette }: DrawOptions, alpha: number): Uint32Array {
  if (palette && !(palette.length && palette.every((colour) => colour?.length === 3)))
    throw new RangeError('palette must be a list of colours, each [red, green, blue] from 0 to 255');
  const colourAt = (i: number): Colour | undefined => {
    if (as === 'depth') return alongRamp(i / 255, palette);
    if (!i) return undefined;
    return as === 'mask' ? (palette?.[0] ?? CLASS_PALETTE[1]) : (palette?.[i] ?? CLASS_PALETTE[i]);
  };
  return new Uint32Array(256).map((_, i) => {
    const colour = colourAt(i);
    return colour ? pack(...colour, alpha) : 0;
  });
}

/** Two channels are magenta and green, as microscopists show them. */
function levelsFor(
  type: string,
  { channels }: View,
  options: DrawOptions,
): Pick<Style, 'sources' | 'gains' | 'biases'> {
  const isReversed = oneOf('channels', options.channels ?? 'rgb', ['rgb', 'bgr']) === 'bgr';
  const sources = channels === 1 ? [0, 0, 0] : channels === 2 ? [0, 1, 0] : isReversed ? [2, 1, 0] : [0, 1, 2];
  const of =
    (name: 'scale' | 'mean' | 'std', usual: number) =>
    (source: number): number =>
      numbersPerChannel(name, options[name] ?? usual, channels)[source] as number;
  const [scale, mean, std] = [of('scale', type === 'uint8' ? 255 : 1), of('mean', 0), of('std', 1)];
  return { sources, gains: sources.map((i) => std(i) / scale(i)), biases: sources.map((i) => mean(i) / scale(i)) };
}

export function styleFor(type: string, view: View, options: DrawOptions): Style {
  const { opacity = 1, threshold = 0.5, range } = options;
  const as = oneOf('as', options.as ?? 'picture', ['picture', 'mask', 'classes', 'depth']);
  if (!(opacity >= 0 && opacity <= 1)) throw new RangeError('opacity must be from 0 to 1');
  if (as === 'depth' && view.channels > 1) throw new RangeError(`a depth map has one channel, not ${view.channels}`);
  const alpha = Math.round(255 * opacity);
  const kind = as === 'mask' || as === 'classes' ? 'labels' : as;
  return { kind, ...levelsFor(type, view, options), table: tableFor(options, alpha), alpha, threshold, range };
}
