// Loads in progress. Calls that ask for the same files at the same time join one, which ends when all have left.
import { cancellation, checkKind, checkSignal } from '../base/checks.js';
import type { LoadOptions, LoadProgress } from '../base/options.js';
import { listExternal, type Source, toSource } from '../base/sources.js';
import type { Gpu } from '../gpu/device.js';
import type { Host } from '../host/host.js';
import { LoadAttempt } from './attempt.js';
import { addressOf, isLocal, serialOf } from './files.js';
import { findOrLoad, type SharedModel } from './registry.js';

interface Waiter {
  hear(progress: LoadProgress): void;
  succeed(model: SharedModel): void;
  fail(error: unknown): void;
}

const jobs = new Map<string, Job>();

/** Loads of local files take turns. They would gain nothing side by side, and each can share what the last made. */
let localTurn: Promise<unknown> = Promise.resolve();

class Job {
  private readonly waiters = new Set<Waiter>();
  private readonly controller = new AbortController();

  constructor(private readonly key: string | undefined) {
    if (key) jobs.set(key, this);
  }

  wait({ onProgress, signal }: LoadOptions): Promise<SharedModel> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        signal?.removeEventListener('abort', cancel);
        if (!this.waiters.delete(waiter) || this.waiters.size) return;
        if (this.key) jobs.delete(this.key);
        this.controller.abort();
      };
      const cancel = (): void => waiter.fail(cancellation('the load', signal));
      const waiter: Waiter = {
        hear(progress) {
          try {
            onProgress?.(progress);
          } catch (error) {
            waiter.fail(error);
          }
        },
        succeed(model) {
          resolve(model.retain());
          leave();
        },
        fail(error) {
          reject(error);
          leave();
        },
      };
      this.waiters.add(waiter);
      signal?.addEventListener('abort', cancel);
    });
  }

  async run(host: Host, source: Source, options: LoadOptions, gpu?: Gpu): Promise<void> {
    const attempt = new LoadAttempt(source, options, gpu, this.controller.signal, (progress) => {
      for (const waiter of this.waiters) waiter.hear(progress);
    });
    try {
      const model = await findOrLoad(host, attempt);
      for (const waiter of this.waiters) waiter.succeed(model);
      await model.release();
    } catch (error) {
      for (const waiter of this.waiters) waiter.fail(error);
    }
  }
}

/** The caller releases the result. With a `gpu`, it may suit no other. */
export async function acquireModel(host: Host, source: Source, options: LoadOptions, gpu?: Gpu): Promise<SharedModel> {
  checkSignal('the load', options.signal);
  checkKind('onProgress', 'a function', !options.onProgress || typeof options.onProgress === 'function');
  const external = listExternal(options.externalData);
  const sources = [source, ...external.map(({ data }) => toSource(data))];
  const addresses = sources.map(addressOf);
  const request = [
    host.name,
    gpu && serialOf(gpu),
    !!options.cache,
    !!options.operators,
    addresses,
    external.map(({ path }) => path),
  ];
  const key = addresses.every(Boolean) ? JSON.stringify(request) : undefined;

  const running = key && jobs.get(key);
  if (running) return running.wait(options);
  const job = new Job(key);
  const model = job.wait(options);
  const run = (): Promise<void> => job.run(host, source, options, gpu);
  if (sources.every(isLocal)) localTurn = localTurn.then(run);
  else run();
  return model;
}
