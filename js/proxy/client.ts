// `env.wasm.proxy`: a host whose models and sessions are in a worker. The page reads the files, and sends them on.
import { assetUrl } from '../base/assets.js';
import { env, warn } from '../base/env.js';
import { failure } from '../base/platform.js';
import { startThreads, type Thread } from '../base/threads.js';
import type { Host, Loader, Model } from '../host/host.js';
import { ownThread } from '../host/own-thread.js';
import { callbacks } from './callbacks.js';
import { Channel, type Message } from './channel.js';
import { ProxyHandler } from './handler.js';
import type { Client, Server } from './server.js';
import { ProxyTrainer } from './trainer.js';

const clientOf = (thread: Thread): Client => ({
  ...callbacks,
  locate: async (name) => (await assetUrl(name)).href,
  fail: (reason) => thread.fail(new Error(reason)),
});

let started: Promise<Host> | undefined;

/** A worker that has stopped holds nothing more. */
const release = (server: Channel<Server>, id: number): Promise<void> => server.call('release', id).catch(() => {});

function remoteModel(server: Channel<Server>, id: number): Model {
  return {
    async createSession(_gpu, { freeDimensionOverrides, enableProfiling, memoryLimit, precision }, ended) {
      const session = await server.call('createSession', id, { freeDimensionOverrides, memoryLimit, precision });
      env.wasm.numThreads = session.threads;
      return new ProxyHandler(server, session, !!enableProfiling, () => release(server, session.id).then(ended));
    },
    async createTrainer(_gpu, settings, ended) {
      const trainer = await server.call('createTrainer', id, settings);
      return new ProxyTrainer(server, trainer.id, trainer.description, () => release(server, trainer.id).then(ended));
    },
    release: () => release(server, id),
  };
}

function remoteLoader(server: Channel<Server>, id: number): Loader {
  let buffer = new ArrayBuffer(0);
  return {
    expect: (bytes) => server.call('expect', id, bytes),
    async write(chunk) {
      if (buffer.byteLength < chunk.length) buffer = new ArrayBuffer(chunk.length);
      new Uint8Array(buffer).set(chunk);
      buffer = await server.call('write', id, buffer, chunk.length);
    },
    async endFile() {
      const next = await server.call('endFile', id);
      return typeof next === 'string' ? next : remoteModel(server, next);
    },
    release: () => release(server, id),
  };
}

async function connect(thread: Thread): Promise<Host> {
  const server = new Channel<Server>(
    (message, transfer) => thread.post(message, transfer),
    clientOf(thread),
    (isWaiting) => thread.keepNodeAlive(isWaiting),
  );
  thread.onMessage = (message: Message) => server.receive(message);
  thread.onError = (cause) => {
    started = undefined;
    server.close(failure("the proxy's worker has stopped", cause));
  };
  const { numThreads, simd, initTimeout } = env.wasm;
  await server.call('configure', { numThreads, simd, initTimeout }, env.logLevel);
  return {
    name: 'proxy',
    startLoader: async () => remoteLoader(server, await server.call('startLoader')),
    usage: () => server.call('usage').catch(() => ({ cpuBytes: 0, reservedBytes: 0 })),
  };
}

async function start(script: URL): Promise<Host> {
  try {
    return await connect((await startThreads(1, script, true))[0] as Thread);
  } catch (cause) {
    warn(failure('running on this thread despite env.wasm.proxy, since no worker started', cause).message);
    return ownThread;
  }
}

export async function proxyHost(): Promise<Host> {
  const script = await assetUrl('dunlin-proxy.js');
  started ??= start(script);
  return started;
}

/** The same, if it has been started. */
export const startedProxy = (): Promise<Host> | undefined => started;
