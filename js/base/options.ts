// The options and the inputs that sessions take.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { ExternalData } from './sources.js';

export interface LoadProgress {
  /** The file's URL or name, or '' if it has none. A model with external data has several. */
  file: string;
  /** Bytes of the file, after any decompression. */
  loaded: number;
  /** Undefined while it is not known. In a file's last report it equals `loaded`. */
  total: number | undefined;
}

/** What Dunlin adds to the session options. */
export interface LoadOptions {
  externalData?: ExternalData;
  onProgress?: (progress: LoadProgress) => void;
  signal?: AbortSignal;
  /** Keep downloads in the browser's storage, and check with the server before each use. */
  cache?: boolean;
  /** 'exact' turns off every shortcut in arithmetic. With 'auto', the default, they are taken where they are safe. */
  precision?: 'auto' | 'exact';
  /** @internal For the probes of a WebGPU device, in the place of its own. */
  tuning?: readonly [options: number, busyThreads: number];
  /** Bytes of working memory. A run that would take more goes in tiles, and a trainer recomputes activations. */
  memoryLimit?: number;
  /** Functions for the operators that Dunlin lacks, by names such as 'com.example.Twice'. */
  operators?: Operators;
}

export type SessionOptions = Omit<InferenceSession.SessionOptions, 'externalData'> & LoadOptions;

/** An input may be a plain object, as it must be for the types that `Tensor` does not know. */
export type Feed =
  | Tensor
  | { readonly type: string; readonly dims: readonly number[]; readonly data: ArrayBufferView | readonly string[] };

/** In tiles. A run that has none counts as one. */
export interface RunProgress {
  done: number;
  total: number;
}

/** A box of `shape` from `start`, in a tensor of `dims`. It never reaches outside. */
export interface Region {
  start: number[];
  shape: number[];
  dims: number[];
}

/** An input that a run reads in parts. `read` gives a region's elements, in row-major order. */
export interface Reader {
  readonly type: string;
  readonly dims: readonly number[];
  read(region: Region): ArrayBufferView | Promise<ArrayBufferView>;
}

/** Takes an output in parts, each element once. The data is the writer's to keep. */
export interface Writer {
  write(region: Region, data: Tensor['data']): unknown;
}

/** A sequence is an array, and an optional with no value is null. */
export type Feeds = {
  readonly [name: string]:
    | Feed
    | Reader
    | readonly Feed[]
    | ReadonlyMap<string | number | bigint, string | number | bigint>
    | null;
};

export type Attributes = { readonly [name: string]: number | string | number[] | string[] | Tensor | undefined };

/** Computes one node. An input that the node leaves out is undefined. */
export type Operator = (
  inputs: Tensor[],
  attributes: Attributes,
  node: { name: string; opset: number; outputCount: number },
) => Feed | readonly Feed[] | Promise<Feed | readonly Feed[]>;

export type Operators = { readonly [name: string]: Operator };
