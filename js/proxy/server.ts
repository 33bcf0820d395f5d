// The script of the proxy's worker. It keeps the models and sessions, which the page knows by number.
import { delegateAssets } from '../assets.js';
import { env } from '../env.js';
import { announceStart, parentPort } from '../parent.js';
import type { Generation, Sampling } from '../wasm/generator.js';
import type { SessionHandler } from '../wasm/handler.js';
import { type Loader, type Model, ownThread, type SessionOptions } from '../wasm/home.js';
import { serveProxy } from '../wasm/pool.js';
import { Channel } from './channel.js';
import type { Client } from './client.js';
import { assignLane } from './lanes.js';
import { openParcel, type Parcel } from './parcels.js';

export type Settings = Pick<typeof env.wasm, 'numThreads' | 'simd' | 'initTimeout'>;

type Kept = Loader | Model | SessionHandler | Generation;

/** The page numbers its runs from -1 down. */
const things = new Map<number, Kept | AbortController>();
let count = 0;

function keep(thing: Kept): number {
  things.set(++count, thing);
  return count;
}

const loaderAt = (id: number) => things.get(id) as Loader;
const sessionAt = (id: number) => things.get(id) as SessionHandler;

const openAll = (feeds: [string, Parcel][]) =>
  Object.fromEntries(feeds.map(([name, parcel]) => [name, openParcel(parcel)]));

const server = {
  configure(settings: Settings, logLevel: typeof env.logLevel): void {
    Object.assign(env.wasm, settings);
    env.logLevel = logLevel;
  },
  usage: () => ownThread.usage(),

  startLoader: async () => keep(await ownThread.startLoader()),
  expect: (loader: number, bytes: number) => loaderAt(loader).expect(bytes),
  /** The buffer goes back, to carry the next chunk. */
  async write(loader: number, buffer: ArrayBuffer, length: number) {
    await loaderAt(loader).write(new Uint8Array(buffer, 0, length));
    return buffer;
  },
  async endFile(loader: number) {
    const next = await loaderAt(loader).endFile();
    return typeof next === 'string' ? next : keep(next);
  },

  async createSession(model: number, options: SessionOptions) {
    const session = (await (things.get(model) as Model).createSession(
      undefined,
      options,
      async () => {},
    )) as SessionHandler;
    try {
      session.useLane(assignLane);
    } catch (error) {
      await session.dispose();
      throw error;
    }
    const { inputMetadata, outputMetadata } = session;
    return { id: keep(session), inputMetadata, outputMetadata, threads: Math.max(session.inspect().threads - 1, 1) };
  },
  inspect: (session: number) => sessionAt(session).inspect(),

  /** `heard` has the profiler's labels, with their times since 1970. */
  async run(session: number, run: number, feeds: [string, Parcel][], names: string[] | undefined, isProfiled: boolean) {
    const controller = new AbortController();
    const heard: [string, number][] = [];
    const hear = (label: string, time = performance.now()) => heard.push([label, performance.timeOrigin + time]);
    things.set(run, controller);
    try {
      const results = await sessionAt(session).run(
        openAll(feeds),
        names && new Map(names.map((name) => [name, null])),
        { signal: controller.signal, hear: isProfiled ? hear : undefined },
      );
      const outputs = Object.entries(results).map(([name, { type, dims, data }]): [string, Parcel] => [
        name,
        { type, dims, buffer: (data as Uint8Array<ArrayBuffer>).buffer },
      ]);
      return { outputs, heard };
    } finally {
      things.delete(run);
    }
  },
  cancel: (run: number) => (things.get(run) as AbortController | undefined)?.abort(),

  generate: async (session: number, feeds: [string, Parcel][], prompt: Parcel, sampling: Sampling) =>
    keep(await sessionAt(session).generate(openAll(feeds), openParcel(prompt), sampling)),
  nextToken: (generation: number) => (things.get(generation) as Generation).next(),

  async release(id: number) {
    const thing = things.get(id) as Kept;
    things.delete(id);
    await ('dispose' in thing ? thing.dispose() : thing.release());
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
