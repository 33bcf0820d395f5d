// The page's end of a session that is in the proxy's worker.
import type { InferenceSession } from 'onnxruntime-common';
import { failure } from '../base/platform.js';
import { Profiler } from '../base/profile.js';
import type { Adapter } from '../host/adapter.js';
import type { Context, Generation, GenerationTensors, Reply, Sampling } from '../host/generator.js';
import {
  about,
  type Fetches,
  type Handler,
  NO_CLOCK,
  RELEASED,
  RELEASED_IN_RUN,
  type RunSettings,
} from '../host/handler.js';
import { isReader } from '../host/tiles.js';
import { withCallbacks } from './callbacks.js';
import type { Channel } from './channel.js';
import { type SerialisedTensor, serialise, toOutput } from './serialised.js';
import type { Server } from './server.js';

let lastRun = 0;

export function pack(
  feeds: InferenceSession.FeedsType,
  describe = (name: string) => `input "${name}"`,
): [string, SerialisedTensor][] {
  const tensors: [string, SerialisedTensor][] = [];
  for (const name in feeds) {
    try {
      if (feeds[name] !== undefined && !isReader(feeds[name])) tensors.push([name, serialise(feeds[name])]);
    } catch (cause) {
      throw failure(describe(name), cause);
    }
  }
  return tensors;
}

export class ProxyHandler implements Handler {
  readonly inputMetadata: InferenceSession.TensorValueMetadata[];
  readonly outputMetadata: InferenceSession.TensorValueMetadata[];
  profiler: Profiler | undefined;

  private isReleased = false;

  constructor(
    private readonly server: Channel<Server>,
    private readonly session: Awaited<ReturnType<Server['createSession']>>,
    isProfiled: boolean,
    private readonly release: () => Promise<void>,
  ) {
    this.inputMetadata = session.inputMetadata;
    this.outputMetadata = session.outputMetadata;
    this.profiler = isProfiled ? new Profiler() : undefined;
  }

  async run(feeds: InferenceSession.FeedsType, fetches?: Fetches, { signal, ...settings }: RunSettings = {}) {
    if (this.isReleased) throw new Error(RELEASED);
    const { server, profiler } = this;
    const run = --lastRun;
    const answer = withCallbacks(run, feeds, settings, this.outputMetadata, (callbacks) =>
      server.call('run', this.session.id, run, pack(feeds), fetches && [...fetches.keys()], !!profiler, callbacks),
    );
    const cancel = (): unknown => server.call('cancel', run).catch(() => {});
    signal?.addEventListener('abort', cancel);
    const { outputs, heard } = await answer.finally(() => signal?.removeEventListener('abort', cancel));

    signal?.throwIfAborted();
    if (this.isReleased) throw new Error(RELEASED_IN_RUN);
    for (const [label, time] of heard) profiler?.hear(label, time - performance.timeOrigin);
    return Object.fromEntries(
      outputs.map(([name, tensor]) => [name, about(name, () => toOutput(tensor, fetches?.get(name)))]),
    );
  }

  async generate(
    feeds: InferenceSession.FeedsType,
    tensors: GenerationTensors,
    sampling: Sampling,
    context?: Context,
  ): Promise<Generation> {
    const packed = [pack(feeds), pack(tensors as InferenceSession.FeedsType)] as const;
    const id = await this.live().call('generate', this.session.id, ...packed, sampling, await context?.id);
    // The logits are copied, since the caller may have kept them.
    const next = async ({ logits, embeddings }: Reply) =>
      this.live().call('nextEvent', id, {
        logits: logits?.slice(0),
        embeddings: embeddings?.map((tensor) => serialise(tensor)),
      });
    return { next, release: () => this.forget(id) };
  }

  /** Each call waits for the one promise, so they keep their order. */
  createContext(): Context {
    const id = this.live().call('createContext', this.session.id);
    id.catch(() => {}); // whatever uses it will say
    return {
      id,
      save: async () => this.live().call('saveContext', await id),
      restore: async (file) => this.live().call('restoreContext', await id, file),
      release: () => this.forget(id),
    };
  }

  async setAdapter(adapter: Promise<Adapter | null | undefined>): Promise<void> {
    if (this.isReleased) throw new Error(RELEASED);
    const change = --lastRun;
    const sent = adapter.then((found) => this.server.call('sendAdapter', change, found));
    await Promise.all([this.server.call('awaitAdapter', this.session.id, change), sent]);
  }

  async timeGpu(): Promise<number> {
    throw new Error(NO_CLOCK);
  }

  placement(): never {
    throw new Error('placement() is not available with env.wasm.proxy, where every kernel runs on the CPU');
  }

  async dispose(): Promise<void> {
    if (this.isReleased) return;
    this.isReleased = true;
    await this.release();
  }

  /** As a SessionHandler's, but later. */
  inspect(): Promise<unknown> {
    return this.server.call('inspect', this.session.id);
  }

  private live(): Channel<Server> {
    if (this.isReleased) throw new Error(RELEASED);
    return this.server;
  }

  /** A proxy that has ended has nothing left to free. */
  private async forget(id: number | Promise<number>): Promise<void> {
    try {
      await this.server.call('release', await id);
    } catch {}
  }
}
