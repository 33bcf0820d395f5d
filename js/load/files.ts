// Opens any source far enough to know its size and whether it has been seen before.
import { checkStatus, fetchOk, fileSystemFor } from '../base/platform.js';
import { classOf, type Source } from '../base/sources.js';
import { printable } from '../base/text.js';
import { byteChunks, type Chunks, diskChunks, stop, streamChunks } from './chunks.js';
import { Download, forbidsStoring, lengthOf } from './download.js';

export interface OpenFile {
  /** Exact for a local file. A server's word for any other. */
  readonly size?: number | undefined;
  /** Files with the same identity have the same content. */
  readonly identity?: string | undefined;
  /** Where a redirect led. */
  readonly target?: URL | undefined;
  /** A local file may be read twice. */
  chunks(): Chunks;
  /** Ends what is left of a download. */
  close?(): void;
  /** Forgets a stored copy that has turned out not to be a model. */
  discard?(): Promise<void>;
}

const serials = new WeakMap<object, number>();
let serialCount = 0;

/** A number that stands for an object, and does not keep it alive. */
export function serialOf(thing: object): number | undefined {
  if (!serials.has(thing)) serials.set(thing, serialCount++);
  return serials.get(thing);
}

const isBlob = (source: Source): source is Blob => classOf(source) === 'Blob' || classOf(source) === 'File';

/** Whether reading it is quick, and may be done again. */
export function isLocal(source: Source): boolean {
  if (source instanceof URL) return /^(blob|data|file):/.test(source.protocol);
  return ArrayBuffer.isView(source) || isBlob(source);
}

/** A name that is the same wherever this source is given again, if it can have one. */
export function addressOf(source: Source): string | undefined {
  if (source instanceof URL) return source.href;
  return isBlob(source) ? `Blob ${serialOf(source)}` : undefined;
}

/** Node's own error holds the path, which a model may have chosen, and is printed as it is. */
function refuseEscaped({ message, code }: NodeJS.ErrnoException): never {
  throw Object.assign(new Error(printable(message)), { code });
}

async function openLocalUrl(url: URL, signal: AbortSignal): Promise<OpenFile> {
  const disk = fileSystemFor(url);
  if (disk) return { size: (await disk.stat(url).catch(refuseEscaped)).size, chunks: () => diskChunks(disk.open(url)) };
  const first = await fetchOk(url);
  return {
    size: lengthOf(first),
    identity: url.protocol === 'blob:' ? url.href : undefined,
    async *chunks() {
      yield* streamChunks((first.bodyUsed ? await fetchOk(url) : first).body, signal);
    },
    close: () => stop(first.body),
  };
}

export function downloadedFile(download: Download): OpenFile {
  const { url, target, size, version } = download;
  return {
    size,
    target,
    identity: version && `${url} ${version}`,
    chunks: () => download.chunks(),
    close: () => download.close(),
  };
}

async function openResponse(response: Response, signal: AbortSignal): Promise<OpenFile> {
  await checkStatus(response);
  if (response.bodyUsed) throw new Error("the Response's body has already been read");
  const tag = response.status === 200 && response.url && !forbidsStoring(response) && response.headers.get('ETag');
  return {
    size: lengthOf(response),
    identity: tag ? `${response.url} ${tag} ${lengthOf(response)}` : undefined,
    chunks: () => streamChunks(response.body, signal),
    close: () => stop(response.body),
  };
}

export async function openFile(source: Source, signal: AbortSignal): Promise<OpenFile> {
  if (source instanceof URL) {
    return isLocal(source) ? openLocalUrl(source, signal) : downloadedFile(await Download.start(source, { signal }));
  }
  if (ArrayBuffer.isView(source)) return { size: source.length, chunks: () => byteChunks(source) };
  if (isBlob(source)) {
    return { size: source.size, identity: addressOf(source), chunks: () => streamChunks(source.stream(), signal) };
  }
  if ('headers' in source) return openResponse(source, signal);
  return { chunks: () => streamChunks(source, signal), close: () => stop(source) };
}
