// The persistent cache. A file is kept in pieces that each vouch for themselves, so whatever is whole can be used
// and the download goes on from there. Nothing here fails a load: the network stands behind it.
import { toUrl } from '../base/platform.js';
import { byteChunks } from './chunks.js';
import { startDigest } from './digest.js';
import type { Download } from './download.js';

const NAME = 'dunlin-models';
const MARKS_NAME = 'dunlin-updates';
const PIECE_BYTES = 1 << 22;
/** The cache wants its keys to be URLs. These are never fetched. */
const KEY_ORIGIN = 'https://dunlin.invalid';

interface Label {
  version: string;
  bytes: number;
  digest: string;
}

export interface CachedFile {
  url: string;
  /** The bytes that are stored. */
  bytes: number;
  /** False if the download was interrupted. */
  complete: boolean;
}

const keyOf = (url: string, index: number): string => `${KEY_ORIGIN}/${index}?${new URLSearchParams({ url })}`;
const urlIn = (key: Request): string => new URL(key.url).searchParams.get('url') ?? '';
/** The last piece is the one that is not full, even if that leaves it empty. */
const isLast = ({ bytes }: Label): boolean => bytes < PIECE_BYTES;

/** There is none in Node, on a page that is not secure, or where the user has turned storage off. */
async function openStore(name = NAME): Promise<Cache | undefined> {
  try {
    return await caches.open(name);
  } catch {
    return undefined;
  }
}

async function digestOf(bytes: Uint8Array): Promise<string> {
  const digest = await startDigest();
  for (const chunk of byteChunks(bytes)) digest.update(chunk);
  return String(digest.digest());
}

/** @internal */
export class CacheEntry {
  constructor(
    private readonly store: Cache,
    private readonly url: string,
  ) {}

  static async open(url: URL): Promise<CacheEntry | undefined> {
    const store = await openStore();
    return store && new CacheEntry(store, url.href);
  }

  /** The unbroken run of pieces from the first, by their labels alone. */
  async survey(): Promise<CachedFile & { version?: string | undefined }> {
    const file = { url: this.url, bytes: 0, complete: false, version: undefined as string | undefined };
    for (let index = 0; !file.complete; index++) {
      const [label] = (await this.find(index)) ?? [];
      file.version ??= label?.version;
      if (!label || label.version !== file.version) break;
      file.bytes += label.bytes;
      file.complete = isLast(label);
    }
    return file;
  }

  /** What is stored of this version, then the rest from `download`, which is stored too. */
  async *chunks(version: string, download?: Download): AsyncGenerator<Uint8Array> {
    let index = 0;
    for (let piece = await this.read(0, version); piece; piece = await this.read(++index, version)) {
      download?.close();
      yield* byteChunks(piece);
      if (piece.length < PIECE_BYTES) return;
    }
    if (!download) throw new Error('the server cannot be reached, and the cached copy is damaged');
    if (index === 0) await this.remove();

    const piece = new Uint8Array(PIECE_BYTES);
    let filled = 0;
    let hasRoom = true;
    const save = async (): Promise<void> => {
      if (hasRoom) hasRoom = await this.write(index++, version, piece.subarray(0, filled));
      filled = 0;
    };
    for await (const chunk of download.chunks(index * PIECE_BYTES)) {
      // A chunk is smaller than a piece, so it ends at most one.
      const head = chunk.subarray(0, PIECE_BYTES - filled);
      piece.set(head, filled);
      filled += head.length;
      if (filled === PIECE_BYTES) await save();
      piece.set(chunk.subarray(head.length), filled);
      filled += chunk.length - head.length;
      yield chunk;
    }
    await save();
  }

  async remove(): Promise<void> {
    const keys = await this.store.keys().catch(() => []);
    await Promise.allSettled(keys.filter((key) => urlIn(key) === this.url).map((key) => this.store.delete(key)));
  }

  private async find(index: number): Promise<[Label, Response] | undefined> {
    try {
      const response = await this.store.match(keyOf(this.url, index));
      return response && [JSON.parse(response.headers.get('Label') ?? ''), response];
    } catch {
      return undefined;
    }
  }

  private async read(index: number, version: string): Promise<Uint8Array | undefined> {
    const [label, response] = (await this.find(index)) ?? [];
    if (label?.version !== version) return undefined;
    const buffer = await response?.arrayBuffer().catch(() => undefined);
    const bytes = buffer && new Uint8Array(buffer);
    return bytes && (await digestOf(bytes)) === label.digest ? bytes : undefined;
  }

  private async write(index: number, version: string, bytes: Uint8Array<ArrayBuffer>): Promise<boolean> {
    try {
      const label: Label = { version, bytes: bytes.length, digest: await digestOf(bytes) };
      await this.store.put(keyOf(this.url, index), new Response(bytes, { headers: { Label: JSON.stringify(label) } }));
      return true;
    } catch {
      return false;
    }
  }
}

/** @internal Set on a model from when one of its files is replaced until all have loaded. It outlasts the page. */
export class UpdateMark {
  private readonly key: string;

  constructor(url: string) {
    this.key = keyOf(url, 0);
  }

  async isSet(): Promise<boolean> {
    return !!(await this.use((store) => store.match(this.key)));
  }

  set(): Promise<unknown> {
    return this.use((store) => store.put(this.key, new Response()));
  }

  clear(): Promise<unknown> {
    return this.use((store) => store.delete(this.key));
  }

  private async use(action: (store: Cache) => Promise<unknown>): Promise<unknown> {
    const store = await openStore(MARKS_NAME);
    return store && action(store).catch(() => undefined);
  }
}

/** The files that the `cache` option has stored. */
export const modelCache = {
  async list(): Promise<CachedFile[]> {
    const store = await openStore();
    if (!store) return [];
    const urls = new Set((await store.keys()).map(urlIn));
    const files = await Promise.all([...urls].map((url) => new CacheEntry(store, url).survey()));
    return files.map(({ url, bytes, complete }) => ({ url, bytes, complete }));
  },

  /** Removes one file, or all. Open sessions are not affected. */
  async clear(url?: string | URL): Promise<void> {
    if (url !== undefined) await (await CacheEntry.open(toUrl(url)))?.remove();
    else if (await openStore()) await Promise.all([caches.delete(NAME), caches.delete(MARKS_NAME)]);
  },
};
