// How a picture is prepared for a model: from the input's shape, what the model says of itself, and the flags.
import { failure } from '../base/platform.js';
import { type Raster, type TensorOptions, toTensor } from '../media/index.js';
import type { Port } from '../site/manifest.js';
import { formatShape } from '../site/samples.js';
import { SEGMENTATION_KEY, type Segmentation } from '../site/segmentation.js';
import { readMetadata } from './metadata.js';

export interface PictureFlags {
  task?: 'classify' | 'segment';
  channels?: Segmentation['channels'];
  window?: [number, number];
  percentiles?: [number, number];
  /** Of pixels from 0 to 255. */
  scale?: number;
  mean?: number[];
  std?: number[];
  multiple?: number;
  threshold?: number;
  fit?: TensorOptions['fit'];
}

export type Preparation = Segmentation & Pick<TensorOptions, 'fit'>;

/** What a model's input fixes of a picture. */
export interface PictureForm {
  layout: 'NCHW' | 'NHWC';
  channels: number | undefined;
  width: number | undefined;
  height: number | undefined;
}

/** A network that halves its picture five times takes any multiple of this. */
const USUAL_MULTIPLE = 32;
const MEMBERS = [
  'channels',
  'window',
  'maxValue',
  'percentiles',
  'scale',
  'mean',
  'std',
  'multiple',
  'threshold',
  'classes',
];

export const looksLikeChannels = (size: number | string | undefined): boolean =>
  typeof size === 'number' ? size <= 4 : /channel/i.test(size ?? '');

/** The shape may lack the batch, have a depth after its channels, or be undeclared. */
export function pictureFormOf({ name, shape }: Port): PictureForm {
  if (![0, 3, 4, 5].includes(shape.length))
    throw new Error(`input "${name}" is ${formatShape(shape)}, which is not the shape of a picture`);
  const [first, ...rest] = shape.length === 3 ? shape : shape.slice(1);
  const isLast = shape.length < 5 && !looksLikeChannels(first) && looksLikeChannels(rest.at(-1));
  const axes = isLast ? [rest[1], first, rest[0]] : [/batch/i.test(String(first)) ? 1 : first, ...rest.slice(-2)];
  const [channels, height, width] = axes.map((size) => (typeof size === 'number' ? size : undefined));
  return { layout: isLast ? 'NHWC' : 'NCHW', channels, width, height };
}

function parseSegmentation(text: string): Segmentation {
  const all = JSON.parse(text);
  if (!all || typeof all !== 'object' || Array.isArray(all)) throw new Error('it is not an object');
  const { classes = [], percentiles = [0, 100], threshold = 0, maxValue = 1 } = all;
  if (!Array.isArray(classes) || classes.some((name) => typeof name !== 'string'))
    throw new Error('classes must be a list of names');
  if (!Number.isFinite(threshold) || !Number.isFinite(maxValue))
    throw new Error('threshold and maxValue must be numbers');
  if (!(percentiles[0] >= 0 && percentiles[0] < percentiles[1] && percentiles[1] <= 100))
    throw new Error('percentiles must be two rising numbers from 0 to 100');
  return Object.fromEntries(Object.entries(all).filter(([member]) => MEMBERS.includes(member)));
}

export async function readSegmentation(path: string): Promise<Segmentation | undefined> {
  const text = (await readMetadata(path)).get(SEGMENTATION_KEY);
  try {
    return text === undefined ? undefined : parseSegmentation(text);
  } catch (cause) {
    throw failure(`the model's ${SEGMENTATION_KEY} is wrong`, cause);
  }
}

function givenIn(flags: PictureFlags): Preparation {
  const { channels, window, percentiles, mean, std, multiple, threshold, fit, scale } = flags;
  const all = { channels, window, percentiles, mean, std, multiple, threshold, fit, scale: scale && 255 * scale };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}

/** For a run on arrays alone, which are fed as they are. */
export function refusePictureFlags(flags: PictureFlags): void {
  const [stray] = Object.keys(givenIn(flags));
  if (stray) throw new Error(`--${stray} is for pictures, and no input is one`);
}

/** A flag overrides the model. Either way of setting the contrast replaces both. */
export function preparationFor(flags: PictureFlags, stated: Segmentation | undefined): Preparation {
  const usual = !stated && flags.task === 'segment' && { multiple: USUAL_MULTIPLE };
  const replaced = (flags.window || flags.percentiles) && {
    window: undefined,
    maxValue: undefined,
    percentiles: undefined,
  };
  return { ...usual, ...stated, ...replaced, ...givenIn(flags) };
}

/** Which of a picture's `count` channels a model takes, where nothing says. */
export function usualChannels(wanted: number | undefined, count: number): NonNullable<Segmentation['channels']> {
  if (wanted === 1) return 'grey';
  if (wanted === 3 && (count === 1 || count === 3)) return 'rgb';
  if ((wanted ?? count) === count) return Array.from({ length: count }, (_, channel) => channel);
  throw new Error(`it has ${count} channel(s), and the model takes ${wanted}: choose them with --channels`);
}

/** A size that the model fixes is never padded. */
export function optionsFor(form: PictureForm, preparation: Preparation): Preparation & TensorOptions {
  const { layout, width, height } = form;
  return { ...preparation, layout, width, height, ...((width || height) && { multiple: undefined }) };
}

/** Tries the options on one pixel, so that they fail here and not in a visitor's browser. Gives the channels' count. */
export function countChannels(options: TensorOptions): number {
  const count = Array.isArray(options.channels) ? Math.min(Math.max(0, ...options.channels) + 1, 1024) : 3;
  const pixel: Raster = { width: 1, height: 1, maxValue: 255, channels: Array(count).fill(new Uint8Array(1)) };
  return toTensor(pixel, { ...options, layout: 'NCHW' }).tensor.dims[1] as number;
}
