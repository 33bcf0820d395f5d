// The worker pool. One pool serves every memory, and a worker with nothing to do sits in its event loop.
import { assetUrl } from '../base/assets.js';
import { env, warn } from '../base/env.js';
import { coreCount, failure } from '../base/platform.js';
import { startThreads, type Thread } from '../base/threads.js';

/** The core takes 64, and the proxy's own thread counts as one. */
const MAX_THREADS = 63;
const MAX_DEFAULT_THREADS = 8;

/** Set in the proxy, whose runs wait on its workers and share one lock: it cannot outlast any thread's failure. */
let stopProxy: ((cause: Error) => void) | undefined;

/** For the proxy, whose thread only hands out the runs, unless it is the only one. */
export function serveProxy(stop: (cause: Error) => void): void {
  stopProxy = stop;
}

export function reportLoss(cause: Error): void {
  stopProxy?.(cause);
}

function computingThreads(): number {
  if (typeof SharedArrayBuffer === 'undefined' || globalThis.crossOriginIsolated === false) return 1;
  const cores = coreCount();
  const asked = env.wasm.numThreads ?? 0;
  // Half of the logical cores are usually second threads of a core, or slow ones.
  if (!(asked > 0)) return Math.min(Math.ceil(cores / 2), MAX_DEFAULT_THREADS);
  // Workers spin between jobs, so more of them than cores only get in each other's way.
  return Math.min(Math.max(Math.floor(asked), 1), Math.max(cores, 2), MAX_THREADS);
}

/** The threads to aim for, counting the caller's. */
export function wantedThreads(): number {
  const threads = computingThreads();
  return stopProxy && threads > 1 ? threads + 1 : threads;
}

/** Starts up to `count` workers. Where none starts, the engine runs on one thread. */
export async function startWorkers(count: number): Promise<Thread[]> {
  if (count === 0) return [];
  const script = await assetUrl('dunlin-worker.js');
  const workers = await startThreads(count, script, !!stopProxy).catch((cause) => {
    warn(failure('running on one thread, since no worker started', cause).message);
    return [];
  });
  for (const worker of workers) {
    worker.onError = stopProxy ?? ((cause) => warn(failure('going on with one thread fewer', cause).message));
  }
  return workers;
}
