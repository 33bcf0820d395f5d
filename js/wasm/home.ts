// A home is a thread that keeps models and makes their sessions. This file says what one does, and is the caller's own.
import type { Gpu } from '../gpu/device.js';
import type { AnyGpu } from '../gpu/runner.js';
import type { LoadOptions, LoadProgress, SessionOptions } from '../options.js';
import type { Pointer } from './abi.js';
import type { Language } from './builds.js';
import { type Handler, SessionHandler } from './handler.js';
import { WasmLoader } from './loader.js';
import { type Usage, usage } from './memories.js';
import type { Runtime } from './runtime.js';
import { startEngine } from './startup.js';

export type { LoadOptions, LoadProgress, SessionOptions };

export interface Model {
  /** Set if its weights went straight to this GPU. */
  readonly onlyOn?: Gpu | undefined;
  /** Its memory has failed, so it must be loaded again. */
  readonly isLost?: boolean;
  /** `ended` is called when the session has been freed. */
  createSession(gpu: AnyGpu | undefined, options: SessionOptions, ended: () => Promise<void>): Promise<Handler>;
  /** After its sessions. */
  release(): Promise<void>;
}

/** One that `ownThread` has loaded. */
export interface OwnModel extends Model {
  readonly runtime: Runtime;
  /** Its `dn_model`. */
  readonly pointer: Pointer;
}

/** Takes a model's files, one call at a time, as `dn_loader` does. */
export interface Loader {
  /** The next file is likely to have this size. */
  expect(bytes: number): Promise<void>;
  write(chunk: Uint8Array): Promise<void>;
  /** Gives the path of the next file, or else the model. */
  endFile(): Promise<string | Model>;
  release(): Promise<void>;
}

export interface Home {
  readonly name: string;
  /** With a `gpu`, a very large model's weights go straight there. */
  startLoader(gpu?: Gpu): Promise<Loader>;
  usage(): Promise<Usage>;
}

const onOwnThread = (language: Language): Home => ({
  name: language,
  async startLoader(streamsTo) {
    await startEngine[language]();
    return new WasmLoader(
      language,
      (runtime, model, release, onlyOn): OwnModel => ({
        onlyOn,
        get isLost() {
          return runtime.isLost;
        },
        runtime,
        pointer: model,
        createSession: async (gpu, options, ended) => new SessionHandler(runtime, model, gpu, options, ended),
        release,
      }),
      streamsTo,
    );
  },
  usage: async () => usage(),
});

export const ownThread = onOwnThread('wasm');
export const plainJavaScript = onOwnThread('js');
