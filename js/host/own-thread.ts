// The caller's own thread as a host, in WebAssembly or in plain JavaScript.
import type { Pointer } from '../wasm/abi.js';
import type { Language } from '../wasm/builds.js';
import { usage } from '../wasm/memories.js';
import type { Runtime } from '../wasm/runtime.js';
import { startEngine } from '../wasm/startup.js';
import { SessionHandler } from './handler.js';
import type { Host, Model } from './host.js';
import { WasmLoader } from './loader.js';

/** One that `ownThread` has loaded. */
export interface OwnModel extends Model {
  readonly runtime: Runtime;
  /** Its `dn_model`. */
  readonly pointer: Pointer;
}

const onOwnThread = (language: Language): Host => ({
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
