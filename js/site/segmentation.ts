// What a segmentation model says of itself, so that a site prepares a picture as its training did.
import { autoWindow, type Picture, type TensorOptions } from '../media/index.js';

/** The key in the model's `metadata_props`, whose value is a `Segmentation` as JSON. */
export const SEGMENTATION_KEY = 'dunlin.segment';

/**
 * The site's mask is `toLabels(output, { mapping, threshold })` of the model's first output on `toTensor(picture, this)`.
 * Every member may be left out.
 */
export interface Segmentation
  extends Pick<TensorOptions, 'channels' | 'window' | 'scale' | 'mean' | 'std' | 'multiple'> {
  /** The `maxValue` of the pictures that `window` was set for. Those of another depth get theirs from `percentiles`. */
  maxValue?: number;
  /** With no `window`, each picture gets its own from `autoWindow`, between these. */
  percentiles?: readonly [low: number, high: number];
  /** For an output of one channel: 0 for logits, and 0.5 for probabilities. */
  threshold?: number;
  /** A name for each class, the background first. An output of one channel has two. */
  classes?: readonly string[];
}

export const isTrainedDepth = ({ window, maxValue }: Segmentation, pictureMaxValue: number): boolean =>
  window !== undefined && (maxValue ?? pictureMaxValue) === pictureMaxValue;

/** The window for a picture of this depth. A model that says nothing of contrast gets the whole range. */
export function windowFor(picture: Picture, maxValue: number, segmentation: Segmentation): Segmentation['window'] {
  const { window, channels, percentiles } = segmentation;
  if (isTrainedDepth(segmentation, maxValue)) return window;
  return window || percentiles ? autoWindow(picture, channels, percentiles) : undefined;
}
