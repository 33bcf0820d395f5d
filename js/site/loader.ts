// Opens a site's model. `model.js` or the page gives it the engine and the list of files.
import { isGpu } from '../base/backends.js';
import type * as Dunlin from '../index.js';
import type { ModelInfo } from './manifest.js';
import { madeUpFeeds } from './samples.js';

type Engine = Pick<typeof Dunlin, 'env' | 'InferenceSession'>;
type Options = Dunlin.InferenceSession.SessionOptions;
type Providers = NonNullable<Options['executionProviders']>;

/** A rehearsal holds as much memory as the model, for a moment. */
const MAX_REHEARSED_BYTES = 512 << 20;
/** On the CPU it saves a tenth of a second or so, which only a small download would notice. */
const MAX_REHEARSED_ON_CPU = 8 << 20;

/** The part of a list that would run on a GPU. */
function gpuProviders(providers: Providers): Providers {
  const [first] = providers;
  const provider: { name: string; among?: string[] } = typeof first === 'string' ? { name: first } : (first as never);
  if (provider?.name !== 'auto') return isGpu(provider?.name) ? [provider] : [];
  const among = (provider.among ?? ['webgpu', 'webgl']).filter(isGpu);
  return among.length ? [{ ...provider, among } as typeof provider] : [];
}

/**
 * Runs the graph once on weights of zero, which need no download. That compiles the shaders that the real session
 * will ask for, and the device keeps them. On the CPU it has the browser optimise the kernels.
 */
async function rehearse(
  dunlin: Engine,
  info: ModelInfo,
  graph: Response | URL,
  providers: Providers,
  signal: AbortSignal,
) {
  const bytes = info.shards.reduce((sum, shard) => sum + shard.bytes, 0);
  const executionProviders = bytes <= MAX_REHEARSED_ON_CPU ? providers : gpuProviders(providers);
  if (!executionProviders.length || !bytes || bytes > MAX_REHEARSED_BYTES) return;
  const zeros = new Uint8Array(Math.max(...info.shards.map((shard) => shard.bytes)));
  const externalData = info.shards.map(({ file, bytes }) => ({ path: file, data: zeros.subarray(0, bytes) }));
  const session = await dunlin.InferenceSession.create(graph instanceof URL ? graph : graph.clone(), {
    executionProviders,
    externalData,
    signal,
  });
  try {
    await session.run(madeUpFeeds(info.inputs), { signal });
  } finally {
    await session.release();
  }
}

/** Starts a download before the engine is there to ask for it. On a failure the engine tries, and says why. */
async function fetchEarly(url: URL, { cache, signal }: Options): Promise<Response | URL> {
  if (cache || url.protocol === 'file:') return url;
  const response = await fetch(url, { signal: signal ?? null }).catch(() => undefined);
  return response?.ok ? response : url;
}

export async function loadModel(dunlin: Engine, info: ModelInfo, folder: string, options: Options = {}) {
  const { backends, shards } = info;
  // Only a site for `wasm` has the builds with threads.
  if (!backends.includes('wasm')) dunlin.env.wasm.numThreads = 1;
  // With no GPU to judge, the list alone will do. After `auto` it admits a software renderer, as the last resort.
  const judged = backends.some(isGpu) ? [{ name: 'auto', among: backends }] : [];
  const executionProviders = options.executionProviders ?? [...judged, ...backends];

  const [graph, firstShard] = await Promise.all([
    fetchEarly(new URL(info.graph.file, folder), options),
    shards[0] && fetchEarly(new URL(shards[0].file, folder), options),
  ]);
  // Each is listed, since the graph's response may have come by a redirect from somewhere that has no others.
  const externalData = shards.map(({ file }, i) => ({ path: file, data: (!i && firstShard) || new URL(file, folder) }));

  // Weights that come from a cache, or over a fast link, leave a rehearsal no time to be of use.
  const needless = new AbortController();
  const half = shards.reduce((sum, { bytes }) => sum + bytes, info.graph.bytes) / 2;
  const arrived = new Map<string, number>();
  const onProgress: Options['onProgress'] = (progress) => {
    if ([...arrived.set(progress.file, progress.loaded).values()].reduce((a, b) => a + b) > half) needless.abort();
    options.onProgress?.(progress);
  };
  // Whatever stops a rehearsal only costs time: the real session meets it too, or has no need of it.
  rehearse(dunlin, info, graph, executionProviders, needless.signal).catch(() => {});
  try {
    return await dunlin.InferenceSession.create(graph, { ...options, executionProviders, externalData, onProgress });
  } finally {
    needless.abort();
    for (const file of [graph, firstShard]) if (file && 'body' in file) file.body?.cancel().catch(() => {});
  }
}
