// The script of the proxy's worker. It keeps the models and sessions, which the page knows by number.
import type { Tensor } from 'onnxruntime-common';
import { type AssetName, delegateAssets } from '../base/assets.js';
import { env } from '../base/env.js';
import type { SessionOptions } from '../base/options.js';
import { announceStart, parentPort } from '../base/parent.js';
import type { Settings as TrainerSettings } from '../base/training.js';
import type { Adapter } from '../host/adapter.js';
import type { Context, Generation, Reply, Sampling } from '../host/generator.js';
import type { SessionHandler } from '../host/handler.js';
import type { Loader, Model } from '../host/host.js';
import { ownThread } from '../host/own-thread.js';
import type { TrainerHandler, Writer } from '../host/trainer.js';
import { serveProxy } from '../wasm/pool.js';
import { type CallbackNames, type callbacks, remoteCallbacks } from './callbacks.js';
import { Channel } from './channel.js';
import { assignExecutor } from './executors.js';
import { deserialise, type SerialisedTensor, serialise } from './serialised.js';

export type Settings = Pick<typeof env.wasm, 'numThreads' | 'simd' | 'initTimeout'>;

/** What the proxy may ask of the page. */
export type Client = typeof callbacks & {
  locate(name: AssetName): Promise<string>;
  /** Ends the proxy, and fails all calls. */
  fail(reason: string): void;
};

type Remote = Loader | Model | SessionHandler | TrainerHandler | Generation | Context;

/** The page numbers its runs from -1 down. */
const handles = new Map<number, Remote | AbortController>();
const awaitedAdapters = new Map<number, (adapter: Adapter | null | undefined) => void>();
let count = 0;

function register(object: Remote): number {
  handles.set(++count, object);
  return count;
}

const loaderAt = (id: number) => handles.get(id) as Loader;
const contextAt = (id: number) => handles.get(id) as Context;
const sessionAt = (id: number) => handles.get(id) as SessionHandler;
const trainerAt = (id: number) => handles.get(id) as TrainerHandler;

type Tensors = [string, SerialisedTensor][];

/** Each has a buffer of its own, which is handed over. */
const handOver = (tensors: Record<string, Tensor>): Tensors =>
  Object.entries(tensors).map(([name, value]) => [name, serialise(value, true)]);

const deserialiseAll = (feeds: [string, SerialisedTensor][]) =>
  Object.fromEntries(feeds.map(([name, tensor]) => [name, deserialise(tensor)]));

async function withExecutor<T extends SessionHandler | TrainerHandler>(handler: T): Promise<T> {
  try {
    handler.useExecutor(assignExecutor);
    return handler;
  } catch (error) {
    await handler.dispose();
    throw error;
  }
}

const server = {
  configure(settings: Settings, logLevel: typeof env.logLevel): void {
    Object.assign(env.wasm, settings);
    env.logLevel = logLevel;
  },
  usage: () => ownThread.usage(),

  startLoader: async () => register(await ownThread.startLoader()),
  expect: (loader: number, bytes: number) => loaderAt(loader).expect(bytes),
  /** The buffer goes back, to carry the next chunk. */
  async write(loader: number, buffer: ArrayBuffer, length: number) {
    await loaderAt(loader).write(new Uint8Array(buffer, 0, length));
    return buffer;
  },
  async endFile(loader: number) {
    const next = await loaderAt(loader).endFile();
    return typeof next === 'string' ? next : register(next);
  },

  async createSession(model: number, options: SessionOptions) {
    const session = (await (handles.get(model) as Model).createSession(
      undefined,
      options,
      async () => {},
    )) as SessionHandler;
    await withExecutor(session);
    const { inputMetadata, outputMetadata } = session;
    return {
      id: register(session),
      inputMetadata,
      outputMetadata,
      threads: Math.max(session.inspect().threads - 1, 1),
    };
  },
  inspect: (session: number) => sessionAt(session).inspect(),

  /** `heard` has the profiler's labels, with their times since 1970. */
  async run(
    session: number,
    run: number,
    feeds: [string, SerialisedTensor][],
    names: string[] | undefined,
    isProfiled: boolean,
    callbackNames: CallbackNames,
  ) {
    const remote = remoteCallbacks(channel.call.bind(channel), run, callbackNames);
    const controller = new AbortController();
    const heard: [string, number][] = [];
    const hear = (label: string, time = performance.now()) => heard.push([label, performance.timeOrigin + time]);
    handles.set(run, controller);
    try {
      const results = await sessionAt(session).run(
        { ...deserialiseAll(feeds), ...remote.feeds },
        names && new Map(names.map((name) => [name, null])),
        { ...remote.settings, signal: controller.signal, hear: isProfiled ? hear : undefined },
      );
      return { outputs: handOver(results), heard };
    } finally {
      handles.delete(run);
    }
  },
  cancel: (run: number) => (handles.get(run) as AbortController | undefined)?.abort(),

  /** The page sends the adapter after it has taken its turn, so that later runs wait for it. */
  awaitAdapter: (session: number, change: number) =>
    sessionAt(session).setAdapter(new Promise((resolve) => awaitedAdapters.set(change, resolve))),
  sendAdapter(change: number, adapter: Adapter | null | undefined): void {
    awaitedAdapters.get(change)?.(adapter);
    awaitedAdapters.delete(change);
  },

  async generate(
    session: number,
    feeds: [string, SerialisedTensor][],
    tensors: [string, SerialisedTensor][],
    sampling: Sampling,
    context = 0,
  ) {
    const { prompt, positions, bias } = deserialiseAll(tensors);
    const own = { prompt: prompt as Tensor, positions, bias };
    return register(await sessionAt(session).generate(deserialiseAll(feeds), own, sampling, contextAt(context)));
  },
  nextEvent: (generation: number, { logits, embeddings }: Reply<SerialisedTensor>) =>
    (handles.get(generation) as Generation).next({ logits, embeddings: embeddings?.map(deserialise) }),
  createContext: (session: number) => register(sessionAt(session).createContext()),
  saveContext: (context: number) => contextAt(context).save(),
  restoreContext: (context: number, file: ArrayBuffer) => contextAt(context).restore(file),

  async createTrainer(model: number, settings: TrainerSettings) {
    const trainer = await (handles.get(model) as Model).createTrainer(undefined, settings, async () => {});
    return { id: register(await withExecutor(trainer as TrainerHandler)), description: trainer.description };
  },
  measure: (trainer: number, task: 'step' | 'evaluate', feeds: Tensors, labels: Tensors) =>
    trainerAt(trainer)[task](deserialiseAll(feeds), deserialiseAll(labels)),
  compute: async (trainer: number, task: 'gradients' | 'run', feeds: Tensors, labels: Tensors) =>
    handOver(await trainerAt(trainer)[task](deserialiseAll(feeds), deserialiseAll(labels))),
  writeTrainer: async (trainer: number, writer: Writer) => (await trainerAt(trainer).write(writer)).buffer,
  restore: (trainer: number, checkpoint: ArrayBuffer) => trainerAt(trainer).restore(new Uint8Array(checkpoint)),
  setLearningRate: (trainer: number, rate: number) => trainerAt(trainer).setLearningRate(rate),

  async release(id: number) {
    const object = handles.get(id) as Remote;
    handles.delete(id);
    await ('dispose' in object ? object.dispose() : object.release());
  },
};
export type Server = typeof server;

const port = parentPort();
const channel = new Channel<Client>((message, transfer) => port.postMessage(message, transfer), server);
// A bundler may have renamed the files, so only the page knows where they are.
delegateAssets(async (name) => new URL(await channel.call('locate', name)));
const fail = ({ message }: Error): void => void channel.call('fail', message);
serveProxy(fail);
port.onmessage = ({ data }) => channel.receive(data);
port.onmessageerror = () => fail(new Error('a message from the page could not be read'));
announceStart();
