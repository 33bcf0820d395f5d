// What a compiled site says about itself.
import type { Tensor } from 'onnxruntime-common';
import type { BackendName } from '../base/backends.js';
import type { TensorOptions } from '../media/index.js';
import type { Segmentation } from './segmentation.js';

export interface Port {
  name: string;
  type: Tensor.Type;
  /** A free size is its name, or ''. */
  shape: readonly (number | string)[];
}

export interface Input extends Port {
  /** The shape that the model was checked with. */
  sample: readonly number[];
}

/** `model.js` exports this. Files are named from the site's folder. */
export interface ModelInfo {
  name: string;
  backends: BackendName[];
  inputs: Input[];
  outputs: Port[];
  graph: { file: string; bytes: number };
  shards: { file: string; bytes: number }[];
}

/** How the page turns a picture into the model's input, and its first output into names. */
export interface Classifier {
  labels: string[];
  width: number;
  height: number;
  channelsLast: boolean;
  /** One entry for each channel. An element is (pixel * scale - mean) / std. */
  mean: number[];
  std: number[];
  scale: number;
  softmax: boolean;
  sample?: string;
  /** For a model of drawings, the paper that it knows them on. A picture on another is inverted. */
  paper?: 'dark' | 'light';
}

/** How the page turns a picture into the model's input, and its first output into a mask. */
export interface Segmenter extends Segmentation, Pick<TensorOptions, 'width' | 'height' | 'fit' | 'layout' | 'type'> {
  /** A picture that needs more working memory goes in tiles. */
  memoryLimit?: number;
  outputLayout: TensorOptions['layout'];
  classes: readonly string[];
  sample?: string;
}

/** The page has at most one of them. */
export interface Task {
  classifier?: Classifier;
  segmenter?: Segmenter;
}

/** `index.html` holds this as JSON. */
export interface PageSettings extends Task {
  /** The page has its own, so that its labels can never meet the model of another version of the site. */
  info: ModelInfo;
  serviceWorker?: string;
}
