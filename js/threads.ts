// Starts a worker in a browser or in Node, from wherever its script may be loaded.
import { env } from './env.js';
import { fetchOk, node } from './platform.js';

const DEFAULT_TIMEOUT_MS = 10_000;

/** A worker whose script posts a first message once it has started. */
export class Thread {
  onMessage: ((message: never) => void) | undefined;
  onError: ((error: Error) => void) | undefined;

  private readonly worker: {
    postMessage(message: unknown, transfer: ArrayBuffer[]): void;
    terminate(): void;
    ref?(): void;
    unref?(): void;
  };

  private constructor(script: URL | string) {
    const heard = (message: unknown): void => this.onMessage?.(message as never);
    if (node) {
      // The parent's flags, such as --input-type, are not meant for this script.
      const worker = new (node.getBuiltinModule('node:worker_threads').Worker)(script, { execArgv: [] });
      this.worker = worker.on('message', heard).on('error', (error) => this.onError?.(error));
    } else {
      const worker = new Worker(script, { name: 'dunlin' });
      worker.onmessage = ({ data }) => heard(data);
      worker.onerror = ({ message }) => this.onError?.(new Error(message || 'the browser refused its script'));
      this.worker = worker;
    }
  }

  static async start(script: URL | string): Promise<Thread> {
    const thread = new Thread(script);
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      await new Promise((resolve, reject) => {
        // Zero means no limit, and a timer too long for 32 bits would fire at once.
        const limit = env.wasm.initTimeout ?? DEFAULT_TIMEOUT_MS;
        if (limit > 0 && limit < 2 ** 31) timer = setTimeout(reject, limit, new Error('it did not answer'));
        thread.onMessage = resolve;
        thread.onError = reject;
      });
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
    this.worker.terminate();
  }
}

async function startAll(count: number, script: URL | string): Promise<Thread[]> {
  const results = await Promise.allSettled(Array.from({ length: count }, () => Thread.start(script)));
  const threads = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  if (threads.length === 0) throw (results[0] as PromiseRejectedResult).reason;
  return threads;
}

/** A blob: URL is the only way for a script from another origin, or one served without the embedder policy. */
async function startFromBlob(count: number, script: URL): Promise<Thread[]> {
  const text = await (await fetchOk(script)).text();
  const url = URL.createObjectURL(new Blob([text], { type: 'text/javascript' }));
  return startAll(count, url).finally(() => URL.revokeObjectURL(url));
}

/** Starts from 1 to `count`. The direct URL comes first, since a content security policy may forbid blob: URLs. */
export function startThreads(count: number, script: URL): Promise<Thread[]> {
  return startAll(count, script).catch((error) => (node ? Promise.reject(error) : startFromBlob(count, script)));
}
