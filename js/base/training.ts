// What a trainer takes and gives, on whichever thread it is.
import type { Tensor } from 'onnxruntime-common';
import type { Feed, Feeds } from './options.js';
import { quoted } from './text.js';

/** Each is one tensor for every loss, or an object with a tensor for each output that has one. */
export interface Labels {
  target?: Feed | Feeds | undefined;
  mask?: Feed | Feeds | undefined;
}

/** By "target", "mask", or a `labelName`. */
export type LabelTensors = Record<string, Tensor | undefined>;
export const labelName = (kind: string, output: string): string => `${kind} for output ${quoted(output)}`;

/** A trainer's options for the core. Each becomes a double: a number itself, and a list its address. */
export type Settings = (number | readonly string[] | Float32Array | undefined)[];

export interface StepReport {
  /** From before the update. */
  loss: number;
  /** The L2 norm of all the gradients, before any clipping. */
  gradientNorm: number;
  /** The loss or a gradient is not finite, so nothing has changed. */
  skipped: boolean;
  /** During the step: all of Dunlin's buffers on the GPU, or on wasm all that the model's memory holds. */
  peakBytes: number;
}

export interface InitializerReport {
  /** In the file. */
  name: string;
  /** In PyTorch, as far as the file tells. */
  path: string;
  type: string;
  shape: readonly number[];
  trains: boolean;
  reason: string;
}
