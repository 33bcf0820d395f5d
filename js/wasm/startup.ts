// Starts the workers and loads a build, once, and makes runtimes of them: with threads wherever those can be had.
import { env, warn } from '../base/env.js';
import { failure } from '../base/platform.js';
import { chooseBuild, type Language, loadBuild } from './builds.js';
import { startWorkers, wantedThreads } from './pool.js';
import { createJavaScriptMemory, createPlainMemory, createSharedMemory } from './reserving.js';
import { Runtime } from './runtime.js';

/** `modelBytes` is the size of the model that the runtime is for, as far as that is known. */
type CreateRuntime = (modelBytes: number) => Promise<Runtime>;

/** Keeps what `start` gives, but tries again after a failure. */
function once<T>(start: () => Promise<T>): () => Promise<T> {
  let started: Promise<T> | undefined;
  return () => {
    started ??= start().catch((error) => {
      started = undefined;
      throw error;
    });
    return started;
  };
}

async function startJavaScript(): Promise<CreateRuntime> {
  const module = await loadBuild('js');
  return () => Runtime.create({ build: 'js', module, memory: createJavaScriptMemory(), workers: [] });
}

async function startWasm(): Promise<CreateRuntime> {
  const [threaded, unthreaded] = [chooseBuild(true), chooseBuild(false)];
  const [loadThreaded, loadUnthreaded] = [once(() => loadBuild(threaded)), once(() => loadBuild(unthreaded))];
  const extraThreads = threaded === 'scalar' ? 0 : wantedThreads() - 1;
  const starting = startWorkers(extraThreads);
  const [pool] = await Promise.all([starting, extraThreads ? loadThreaded() : loadUnthreaded()]).catch(
    async (error) => {
      for (const worker of await starting.catch(() => [])) worker.end();
      throw error;
    },
  );

  const createRuntime: CreateRuntime = async (modelBytes) => {
    const workers = pool.filter(({ hasEnded }) => !hasEnded);
    if (workers.length) {
      try {
        const memory = createSharedMemory(modelBytes);
        return await Runtime.create({ build: threaded, module: await loadThreaded(), memory, workers });
      } catch (cause) {
        warn(failure('running a model on one thread, since shared memory was refused', cause).message);
      }
    }
    const module = await loadUnthreaded();
    return Runtime.create({ build: unthreaded, module, memory: createPlainMemory(), workers: [] });
  };
  return async (modelBytes) => {
    const runtime = await createRuntime(modelBytes);
    env.wasm.numThreads = runtime.workers.length + 1;
    return runtime;
  };
}

/** Settings are read when the first session starts. */
export const startEngine: Record<Language, () => Promise<CreateRuntime>> = {
  wasm: once(startWasm),
  js: once(startJavaScript),
};
