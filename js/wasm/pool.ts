// The worker pool. One pool serves every memory, and a worker with nothing to do sits in its event loop.
import { assetUrl } from '../assets.js';
import { env, warn } from '../env.js';
import { coreCount, failure, fetchOk, node } from '../platform.js';
import type { WorkerMessage } from './worker.js';

const MAX_THREADS = 64;
const MAX_DEFAULT_THREADS = 8;
const DEFAULT_TIMEOUT_MS = 10_000;

/** The threads to aim for, counting the caller's. */
export function wantedThreads(): number {
  if (typeof SharedArrayBuffer === 'undefined' || globalThis.crossOriginIsolated === false) return 1;
  const cores = coreCount();
  const asked = env.wasm.numThreads ?? 0;
  // Half of the logical cores are usually second threads of a core, or slow ones.
  if (!(asked > 0)) return Math.min(Math.ceil(cores / 2), MAX_DEFAULT_THREADS);
  // Workers spin between jobs, so more of them than cores only get in each other's way.
  return Math.min(Math.max(Math.floor(asked), 1), Math.max(cores, 2), MAX_THREADS);
}

export class PoolWorker {
  private readonly worker: Pick<Worker, 'terminate'> & { postMessage(message: WorkerMessage): void };
  /** Those waiting for an answer, oldest first. Each is called with nothing, or with what went wrong. */
  private readonly waiting: ((error?: Error) => void)[] = [];

  private constructor(script: URL | string) {
    const answered = (): void => this.waiting.shift()?.();
    const failed = (error: Error): void => {
      for (const settle of this.waiting.splice(0)) settle(error);
    };
    if (node) {
      // The parent's flags, such as --input-type, are not meant for this script.
      const worker = new (node.getBuiltinModule('node:worker_threads').Worker)(script, { execArgv: [] });
      worker.on('message', answered).on('error', failed).unref();
      this.worker = worker;
    } else {
      const worker = new Worker(script, { name: 'dunlin' });
      worker.onmessage = answered;
      worker.onerror = ({ message }) => failed(new Error(message || 'the browser refused its script'));
      this.worker = worker;
    }
  }

  static async start(script: URL | string): Promise<PoolWorker> {
    const worker = new PoolWorker(script);
    await worker.answer();
    return worker;
  }

  post(message: WorkerMessage): void {
    this.worker.postMessage(message);
  }

  /** Waits for the worker's next answer, and ends a worker that gives none. The timer keeps Node alive. */
  answer(): Promise<void> {
    return new Promise((resolve, reject) => {
      const settle = (error?: Error): void => {
        clearTimeout(timer);
        if (error) {
          this.worker.terminate();
          reject(error);
        } else resolve();
      };
      const timer = setTimeout(settle, env.wasm.initTimeout || DEFAULT_TIMEOUT_MS, new Error('it did not answer'));
      this.waiting.push(settle);
    });
  }
}

async function startAll(count: number, script: URL | string): Promise<PoolWorker[]> {
  const results = await Promise.allSettled(Array.from({ length: count }, () => PoolWorker.start(script)));
  const workers = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  if (workers.length === 0) throw (results[0] as PromiseRejectedResult).reason;
  return workers;
}

/** A blob: URL is the only way for a script from another origin, or one served without the embedder policy. */
async function startFromBlob(count: number, script: URL): Promise<PoolWorker[]> {
  const text = await (await fetchOk(script)).text();
  const url = URL.createObjectURL(new Blob([text], { type: 'text/javascript' }));
  return startAll(count, url).finally(() => URL.revokeObjectURL(url));
}

/** Starts up to `count` workers. Where none starts, the engine runs on one thread. */
export async function startWorkers(count: number): Promise<PoolWorker[]> {
  if (count === 0) return [];
  const script = await assetUrl('dunlin-worker.js');
  try {
    // The direct URL comes first, since a content security policy may forbid blob: URLs.
    return await startAll(count, script).catch((error) =>
      node ? Promise.reject(error) : startFromBlob(count, script),
    );
  } catch (cause) {
    warn(failure('running on one thread, since no worker started', cause).message);
    return [];
  }
}
