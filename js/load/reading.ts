// One attempt to get a model: its files, as they are compared with those of open models and then loaded.
import type { Gpu } from '../gpu/device.js';
import { failure, pacer } from '../platform.js';
import { externalSource, nameOf, type Source } from '../sources.js';
import type { Home, LoadOptions, LoadProgress, Model } from '../wasm/home.js';
import { startDigest } from './digest.js';
import { isLocal, type OpenFile, openFile } from './files.js';

/** What is remembered of a file that has been loaded. The model's own file has the path ''. */
export interface Fingerprint {
  readonly path: string;
  readonly size: number;
  readonly digest: bigint;
  readonly identities: Set<string>;
}

interface Entry {
  readonly name: string | undefined;
  readonly file: OpenFile;
  readonly isLocal: boolean;
  print?: Fingerprint;
}

export class Reading {
  private readonly entries = new Map<string, Entry>();
  /** The file to blame for a failure. */
  private current: string | undefined;

  constructor(
    private readonly source: Source,
    private readonly options: LoadOptions,
    readonly gpu: Gpu | undefined,
    private readonly signal: AbortSignal,
    private readonly report: (progress: LoadProgress) => void,
  ) {}

  /** Whether these are the files here. A download is not read to find out. */
  async matches(prints: readonly Fingerprint[]): Promise<boolean> {
    for (const print of prints) {
      const entry = await this.open(print.path);
      const { identity, size } = entry.file;
      if (identity && print.identities.has(identity)) continue;
      if (!entry.print && entry.isLocal && (size ?? print.size) === print.size) await this.read(print.path);
      if (entry.print?.size !== print.size || entry.print.digest !== print.digest) return false;
      if (identity) print.identities.add(identity);
    }
    return true;
  }

  /** Tells of files that did not have to be loaded. */
  skip(prints: readonly Fingerprint[]): void {
    for (const { path, size } of prints) {
      const entry = this.entries.get(path);
      this.report({ file: entry?.name ?? '', loaded: size, total: size });
    }
  }

  async load(home: Home): Promise<[Model, Fingerprint[]]> {
    // The engine starts while the server is asked for the file.
    const opening = this.open('');
    const starting = home.startLoader(this.gpu);
    await Promise.allSettled([opening, starting]);
    const loader = await starting;
    try {
      await opening;
      const prints: Fingerprint[] = [];
      for (let path = ''; ; ) {
        const { file, name = '' } = await this.open(path);
        await loader.expect(file.size ?? 0);
        const print = await this.read(path, async (chunk, loaded) => {
          await loader.write(chunk);
          // Another origin may hide that it compresses, and give a length that is too short.
          if (loaded !== file.size)
            this.report({ file: name, loaded, total: loaded < (file.size ?? 0) ? file.size : undefined });
        });
        prints.push(print);
        this.report({ file: name, loaded: print.size, total: print.size });
        const next = await loader.endFile().catch(async (error) => {
          await file.discard?.();
          throw error;
        });
        if (typeof next !== 'string') return [next, prints];
        path = next;
      }
    } finally {
      await loader.release();
    }
  }

  blame(cause: unknown): Error {
    return failure(`cannot load ${this.current ?? 'the model'}`, cause);
  }

  close(): void {
    for (const { file } of this.entries.values()) file.close?.();
  }

  private async open(path: string): Promise<Entry> {
    let entry = this.entries.get(path);
    if (!entry) {
      const source = path ? externalSource(path, this.source, this.options.externalData) : this.source;
      const name = nameOf(source) ?? (path || undefined);
      this.current = name;
      entry = { name, isLocal: isLocal(source), file: await openFile(source, this.signal, !!this.options.cache) };
      this.entries.set(path, entry);
    }
    this.current = entry.name;
    return entry;
  }

  /** One pass over a file, which takes its fingerprint. */
  private async read(path: string, take?: (chunk: Uint8Array, loaded: number) => Promise<void>): Promise<Fingerprint> {
    const entry = await this.open(path);
    const { identity } = entry.file;
    const digest = await startDigest();
    let size = 0;
    const rest = pacer();
    for await (const chunk of entry.file.chunks()) {
      this.signal.throwIfAborted();
      digest.update(chunk);
      size += chunk.length;
      await take?.(chunk, size);
      await rest();
    }
    entry.print = { path, size, digest: digest.digest(), identities: new Set(identity ? [identity] : []) };
    return entry.print;
  }
}
