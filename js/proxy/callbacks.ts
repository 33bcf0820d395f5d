// A run's callbacks stay on the page, and the proxy's worker calls them by the run's number.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { Reader, Region, RunProgress, Writer } from '../base/options.js';
import { isReader, type TileSettings } from '../host/tiles.js';
import { deserialise, type SerialisedTensor, serialise } from './serialised.js';

/** Which callbacks a run has. */
export interface CallbackNames {
  hasProgress: boolean;
  readers: [name: string, type: string, dims: readonly number[]][];
  writers: [name: string, type: string][];
}

const runs = new Map<number, { feeds: Record<string, unknown>; settings: TileSettings }>();

/** What the page answers. */
export const callbacks = {
  progress: (run: number, progress: RunProgress): void => void runs.get(run)?.settings.onProgress?.(progress),
  async read(run: number, name: string, region: Region): Promise<SerialisedTensor> {
    const reader = runs.get(run)?.feeds[name] as Reader;
    return serialise({ type: reader.type, dims: region.shape, data: await reader.read(region) } as unknown as Tensor);
  },
  async write(run: number, name: string, region: Region, part: SerialisedTensor): Promise<void> {
    await runs.get(run)?.settings.writers?.get(name)?.write(region, deserialise(part).data);
  },
};

/** On the page, for as long as the work lasts. */
export async function withCallbacks<T>(
  run: number,
  feeds: InferenceSession.FeedsType,
  settings: TileSettings,
  outputs: readonly InferenceSession.TensorValueMetadata[],
  work: (names: CallbackNames) => Promise<T>,
): Promise<T> {
  runs.set(run, { feeds: { ...feeds }, settings });
  try {
    return await work({
      hasProgress: !!settings.onProgress,
      readers: Object.entries(feeds).flatMap(([name, feed]) => (isReader(feed) ? [[name, feed.type, feed.dims]] : [])),
      writers: outputs.flatMap(({ name, type }) => (settings.writers?.has(name) ? [[name, type]] : [])),
    });
  } finally {
    runs.delete(run);
  }
}

type Call = <Name extends keyof typeof callbacks>(
  method: Name,
  ...args: Parameters<(typeof callbacks)[Name]>
) => Promise<Awaited<ReturnType<(typeof callbacks)[Name]>>>;

/** In the worker: stand-ins for them. */
export function remoteCallbacks(call: Call, run: number, { hasProgress, readers, writers }: CallbackNames) {
  const feeds = readers.map(([name, type, dims]) => {
    const read = async (region: Region) => deserialise(await call('read', run, name, region)).data;
    return [name, { type, dims, read }];
  });
  const writerOf = (name: string, type: string): Writer => ({
    write: (region, data) =>
      call('write', run, name, region, { type, dims: region.shape, buffer: (data as Uint8Array<ArrayBuffer>).buffer }),
  });
  const settings: TileSettings = {
    onProgress: hasProgress ? (progress) => call('progress', run, progress) : undefined,
    writers: writers.length ? new Map(writers.map(([name, type]) => [name, writerOf(name, type)])) : undefined,
  };
  return { feeds: Object.fromEntries(feeds), settings };
}
