// One attempt to get a model: its files, as they are compared with those of open models and then loaded.

import { warn } from '../base/env.js';
import type { LoadOptions, LoadProgress } from '../base/options.js';
import { failure, pacer } from '../base/platform.js';
import { addressesBeside, listedSource, nameOf, type Source } from '../base/sources.js';
import type { Gpu } from '../gpu/device.js';
import type { Host, Model } from '../host/host.js';
import { startDigest } from './digest.js';
import { isLocal, type OpenFile, openFile } from './files.js';
import { isBusy } from './outage.js';
import { CachedLoad } from './stored.js';

const REDIRECT_ADVICE =
  "a Response does not tell which address was first asked for, so give create the model's URL, or use externalData";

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
  fingerprint?: Fingerprint;
}

export class LoadAttempt {
  private readonly entries = new Map<string, Entry>();
  /** The file to blame for a failure. */
  private current: string | undefined;
  private readonly cache: CachedLoad | undefined;

  constructor(
    private readonly source: Source,
    private readonly options: LoadOptions,
    readonly gpu: Gpu | undefined,
    private readonly signal: AbortSignal,
    private readonly report: (progress: LoadProgress) => void,
  ) {
    this.cache = options.cache ? new CachedLoad(signal, warn) : undefined;
  }

  /** Whether these are the files here. A download is not read to find out. */
  async matches(fingerprints: readonly Fingerprint[]): Promise<boolean> {
    for (const fingerprint of fingerprints) {
      const entry = await this.open(fingerprint.path);
      const { identity, size } = entry.file;
      if (identity && fingerprint.identities.has(identity)) continue;
      if (!entry.fingerprint && entry.isLocal && (size ?? fingerprint.size) === fingerprint.size)
        await this.read(fingerprint.path);
      if (entry.fingerprint?.size !== fingerprint.size || entry.fingerprint.digest !== fingerprint.digest) return false;
      if (identity) fingerprint.identities.add(identity);
    }
    return true;
  }

  /** Tells of files that did not have to be loaded. */
  skip(fingerprints: readonly Fingerprint[]): void {
    for (const { path, size } of fingerprints) {
      const entry = this.entries.get(path);
      this.report({ file: entry?.name ?? '', loaded: size, total: size });
    }
  }

  async load(host: Host): Promise<[Model, Fingerprint[]]> {
    // The engine starts while the server is asked for the file.
    const opening = this.open('');
    const starting = host.startLoader(this.gpu, !!this.options.operators);
    await Promise.allSettled([opening, starting]);
    const loader = await starting;
    try {
      await opening;
      const fingerprints: Fingerprint[] = [];
      for (let path = ''; ; ) {
        const { file, name = '' } = await this.open(path);
        await loader.expect(file.size ?? 0);
        const fingerprint = await this.read(path, async (chunk, loaded) => {
          await loader.write(chunk);
          // Another origin may hide that it compresses, and give a length that is too short.
          if (loaded !== file.size)
            this.report({ file: name, loaded, total: loaded < (file.size ?? 0) ? file.size : undefined });
        });
        fingerprints.push(fingerprint);
        this.report({ file: name, loaded: fingerprint.size, total: fingerprint.size });
        const next = await loader.endFile().catch(async (error) => {
          await file.discard?.();
          throw error;
        });
        if (typeof next !== 'string') {
          await this.cache?.finish();
          return [next, fingerprints];
        }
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
    const entry = this.entries.get(path) ?? (await (path ? this.openExternal(path) : this.openSource(this.source)));
    this.entries.set(path, entry);
    this.current = entry.name;
    return entry;
  }

  private async openSource(source: Source, path?: string): Promise<Entry> {
    const name = nameOf(source) ?? path;
    this.current = name;
    const local = isLocal(source);
    const cached = !local && source instanceof URL ? await this.cache?.open(source) : undefined;
    return { name, isLocal: local, file: cached ?? (await openFile(source, this.signal)) };
  }

  /** The first address is the one to blame. A busy server may have the file, so no other is tried then. */
  private async openExternal(path: string): Promise<Entry> {
    const listed = listedSource(path, this.options.externalData);
    if (listed) return this.openSource(listed, path);
    const addresses = addressesBeside(path, this.source, this.entries.get('')?.file.target);
    let firstError: unknown;
    for (const address of addresses) {
      try {
        return await this.openSource(address);
      } catch (error) {
        if (isBusy(error) || this.signal.aborted) throw error;
        firstError ??= error;
      }
    }
    this.current = addresses[0]?.href;
    if (!(this.source as Response).redirected) throw firstError;
    throw new Error(`${(firstError as Error).message}; ${REDIRECT_ADVICE}`, { cause: firstError });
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
    entry.fingerprint = { path, size, digest: digest.digest(), identities: new Set(identity ? [identity] : []) };
    return entry.fingerprint;
  }
}
