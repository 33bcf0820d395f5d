// Starts a worker in a browser or in Node, from wherever its script may be loaded.
import { env } from './env.js';
import { UNWATCHED } from './parent.js';
import { fetchOk, node } from './platform.js';

const DEFAULT_TIMEOUT_MS = 10_000;

/** A worker whose script calls `announceStart` once it has started. */
export class Thread {
  onMessage: ((message: never) => void) | undefined;
  /** Hears once that the worker has failed or ended, other than by `end`. */
  onError: ((error: Error) => void) | undefined;
  hasEnded = false;

  private readonly worker: {
    postMessage(message: unknown, transfer: ArrayBuffer[]): void;
    terminate(): void;
    ref?(): void;
    unref?(): void;
  };

  private constructor(script: URL | string, isWatched: boolean) {
    const heard = (message: unknown): void => this.onMessage?.(message as never);
    const unreadable = (): void => this.fail(new Error('a message from a worker could not be read'));
    if (node) {
      // The parent's flags, such as --input-type, are not meant for this script.
      this.worker = new (node.getBuiltinModule('node:worker_threads').Worker)(script, { execArgv: [] })
        .on('message', heard)
        .on('messageerror', unreadable)
        .on('error', (error) => this.fail(error))
        .on('exit', (code) => this.fail(new Error(`a worker exited with code ${code}`)));
    } else {
      const worker = new Worker(script, { name: isWatched ? `dunlin-${Math.random()}` : UNWATCHED });
      worker.onmessage = ({ data }) => heard(data);
      worker.onmessageerror = unreadable;
      worker.onerror = (event) => {
        event.preventDefault();
        this.fail(new Error(event.message || 'the browser refused its script'));
      };
      this.worker = worker;
    }
  }

  static async start(script: URL | string, isWatched: boolean): Promise<Thread> {
    const thread = new Thread(script, isWatched);
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      const lock = await new Promise<string | null>((resolve, reject) => {
        // Zero means no limit, and a timer too long for 32 bits would fire at once.
        const limit = env.wasm.initTimeout ?? DEFAULT_TIMEOUT_MS;
        if (limit > 0 && limit < 2 ** 31) timer = setTimeout(reject, limit, new Error('it did not answer'));
        thread.onMessage = resolve;
        thread.onError = reject;
      });
      if (lock) void navigator.locks.request(lock, () => thread.fail(new Error('a worker has ended')));
      thread.keepNodeAlive(false);
      return thread;
    } catch (error) {
      thread.end();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  post(message: unknown, transfer: ArrayBuffer[] = []): void {
    this.worker.postMessage(message, transfer);
  }

  keepNodeAlive(keeps: boolean): void {
    this.worker[keeps ? 'ref' : 'unref']?.();
  }

  end(): void {
    this.hasEnded = true;
    this.worker.terminate();
  }

  fail(error: Error): void {
    if (this.hasEnded) return;
    this.end();
    this.onError?.(error);
  }
}

async function startAll(count: number, script: URL | string, areWatched: boolean): Promise<Thread[]> {
  const results = await Promise.allSettled(Array.from({ length: count }, () => Thread.start(script, areWatched)));
  const threads = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  if (threads.length === 0) throw (results[0] as PromiseRejectedResult).reason;
  return threads;
}

/** A blob: URL is the only way for a script from another origin, or one served without the embedder policy. */
async function startFromBlob(count: number, script: URL, areWatched: boolean): Promise<Thread[]> {
  const text = await (await fetchOk(script)).text();
  const url = URL.createObjectURL(new Blob([text], { type: 'text/javascript' }));
  return startAll(count, url, areWatched).finally(() => URL.revokeObjectURL(url));
}

/**
 * Starts from 1 to `count`. The direct URL comes first, since a content security policy may forbid blob: URLs.
 *
 * Browsers have no event for a worker's end, so those that `areWatched` hold a lock, which is then granted here. Only
 * workers that a promise waits on are, since a lock may keep a page out of the back/forward cache.
 */
export function startThreads(count: number, script: URL, areWatched: boolean): Promise<Thread[]> {
  return startAll(count, script, areWatched).catch((error) =>
    node ? Promise.reject(error) : startFromBlob(count, script, areWatched),
  );
}
