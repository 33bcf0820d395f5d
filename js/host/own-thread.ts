// The caller's own thread as a host, in WebAssembly or in plain JavaScript.
import { type AnyGpu, webGpuOf } from '../gpu/runner.js';
import type { Language } from '../wasm/builds.js';
import { usage } from '../wasm/memories.js';
import type { SideName } from '../wasm/side-module.js';
import { startEngine } from '../wasm/startup.js';
import { SessionHandler } from './handler.js';
import type { Host, Model } from './host.js';
import { WasmLoader } from './loader.js';
import { TrainerHandler } from './trainer.js';

const sideModuleOf = (gpu: AnyGpu): SideName => (webGpuOf(gpu) ? 'webgpu' : 'webgl');

const onOwnThread = (language: Language): Host => ({
  name: language,
  async startLoader(streamsTo, takesAnyOperator) {
    await startEngine[language]();
    return new WasmLoader(
      language,
      (runtime, model, release, onlyOn): Model => ({
        onlyOn,
        get isLost() {
          return runtime.isLost;
        },
        async createSession(gpu, options, ended) {
          if (gpu) await runtime.link(sideModuleOf(gpu));
          return new SessionHandler(runtime, model, gpu, options, ended);
        },
        async createTrainer(gpu, settings, ended) {
          if (gpu) await runtime.link(sideModuleOf(gpu));
          await runtime.link('training');
          return new TrainerHandler(runtime, model, gpu, settings, ended);
        },
        release,
      }),
      streamsTo,
      takesAnyOperator,
    );
  },
  usage: async () => usage(),
});

export const ownThread = onOwnThread('wasm');
export const plainJavaScript = onOwnThread('js');
