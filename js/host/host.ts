// A host is a thread that keeps models and makes their sessions: the caller's own, or the proxy.
import type { SessionOptions } from '../base/options.js';
import type { Settings } from '../base/training.js';
import type { Gpu } from '../gpu/device.js';
import type { AnyGpu } from '../gpu/runner.js';
import type { Usage } from '../wasm/memories.js';
import type { Handler } from './handler.js';
import type { TrainerHandle } from './trainer.js';

export interface Model {
  /** Set if its weights went straight to this GPU. */
  readonly onlyOn?: Gpu | undefined;
  /** Its memory has failed, so it must be loaded again. */
  readonly isLost?: boolean;
  /** `ended` is called when the session has been freed. */
  createSession(gpu: AnyGpu | undefined, options: SessionOptions, ended: () => Promise<void>): Promise<Handler>;
  createTrainer(gpu: AnyGpu | undefined, settings: Settings, ended: () => Promise<void>): Promise<TrainerHandle>;
  /** After its sessions and trainers. */
  release(): Promise<void>;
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

export interface Host {
  readonly name: string;
  /** With a `gpu`, a very large model's weights go straight there. Unknown operators can be left for a session to refuse. */
  startLoader(gpu?: Gpu, takesAnyOperator?: boolean): Promise<Loader>;
  usage(): Promise<Usage>;
}
