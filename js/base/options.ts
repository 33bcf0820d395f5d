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
}

export type SessionOptions = Omit<InferenceSession.SessionOptions, 'externalData'> & LoadOptions;

/** An input may be a plain object, as it must be for the types that `Tensor` does not know. */
export type Feed = Tensor | { readonly type: string; readonly dims: readonly number[]; readonly data: ArrayBufferView };

export type Feeds = { readonly [name: string]: Feed };
