// The `cache` option: when a load takes a file from the server, and when from the stored copy.
import { failure } from '../base/platform.js';
import { CacheEntry, UpdateMark } from './cache.js';
import { Download } from './download.js';
import { downloadedFile, type OpenFile } from './files.js';
import { isOutage, withinPatience } from './outage.js';

const NO_VALIDATOR =
  'is downloaded at each load, since this page can read neither its ETag nor its Last-Modified. ' +
  'A server of another origin must send "Access-Control-Expose-Headers: ETag"';

/**
 * Opens the files of one model. A graph must never meet the weights of another version, so copies stand in for the
 * server only while all of them date from one finished load.
 */
export class CachedLoad {
  private mark: UpdateMark | undefined;
  /** Some file is newer than the last finished load. */
  private isUpdating = false;
  /** A copy has stood in, so the later ones are not checked either. */
  isOffline = false;
  private hasWarned = false;

  constructor(
    private readonly signal: AbortSignal,
    private readonly warn: (message: string) => void,
  ) {}

  /** Undefined where there is no storage. */
  async open(url: URL): Promise<OpenFile | undefined> {
    const entry = await CacheEntry.open(url);
    if (!entry) return undefined;
    this.mark ??= new UpdateMark(url.href);
    const [{ complete, bytes, version = '' }, isMarked] = await Promise.all([entry.survey(), this.mark.isSet()]);
    this.isUpdating ||= isMarked;
    const copy = { size: bytes, identity: `${url} ${version}`, chunks: () => entry.chunks(version) };
    const mayStandIn = complete && !this.isUpdating;
    if (mayStandIn && this.isOffline) return copy;

    let download: Download;
    try {
      const starting = Download.start(url, { signal: this.signal, cache: 'no-store' });
      download = await (mayStandIn || this.isOffline ? withinPatience(starting) : starting);
    } catch (error) {
      if (!mayStandIn || !isOutage(error)) throw error;
      this.isOffline = true;
      this.warnOnce(failure(`using the stored copy of ${url}`, error).message);
      return copy;
    }
    const isCurrent = complete && version === download.version;
    this.isUpdating ||= !isCurrent;
    if (!download.version) {
      this.warnOnce(
        `${url} ${download.forbidsStoring ? 'is not stored, since its server says no-store' : NO_VALIDATOR}`,
      );
    }
    return {
      ...downloadedFile(download),
      chunks: () => this.read(entry, download, isCurrent),
      discard: () => entry.remove(),
    };
  }

  /** After the model has loaded. */
  async finish(): Promise<void> {
    if (this.isUpdating) await this.mark?.clear();
  }

  private async *read(entry: CacheEntry, download: Download, isCurrent: boolean): AsyncGenerator<Uint8Array> {
    if (!isCurrent) await this.mark?.set();
    if (download.forbidsStoring) {
      await entry.remove();
      yield* download.chunks();
    } else {
      // A copy with no validator matches no later answer, and serves only during an outage.
      yield* entry.chunks(download.version ?? `unchecked ${Math.random()}`, download);
    }
  }

  private warnOnce(message: string): void {
    if (!this.hasWarned) this.warn(message);
    this.hasWarned = true;
  }
}
