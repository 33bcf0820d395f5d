// A model's folder, on a disk, a server or the Hugging Face Hub, and the small files in it.
import { checkSignal } from '../base/checks.js';
import { failure, toUrl } from '../base/platform.js';
import { isLocal, openFile } from '../load/files.js';
import { CachedLoad } from '../load/stored.js';

const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;
/** Object stores say "forbidden" of a file that they lack. */
const ABSENT_STATUSES = [403, 404];
/** The server of a single-page application answers every unknown path with its page. */
const HTML_PAGE = /^\s*<(!doctype )?html/i;

function locate(model: string | URL): URL {
  const isHubName = typeof model === 'string' && HUB_NAME.test(model);
  const url = new URL(toUrl(isHubName ? `https://huggingface.co/${model}/resolve/main/` : model));
  if (!url.pathname.endsWith('/')) url.pathname += '/';
  return url;
}

export function isAbsent(error: unknown): boolean {
  const { status = 0, code, cause }: { status?: number; code?: string; cause?: unknown } = Object(error);
  return ABSENT_STATUSES.includes(status) || code === 'ENOENT' || (cause !== undefined && isAbsent(cause));
}

export class Folder {
  readonly url: URL;
  private readonly cache: CachedLoad | undefined;

  constructor(
    model: string | URL,
    cache: boolean,
    private readonly signal: AbortSignal,
  ) {
    this.url = locate(model);
    // The weights come from the same server, and their load gives any warning about it.
    this.cache = cache && !isLocal(this.url) ? new CachedLoad(signal, () => {}) : undefined;
  }

  /** The folder's query, which may be a token or a revision, goes with each of its files. */
  address(name: string): URL {
    return new URL(name + this.url.search, this.url);
  }

  /** Undefined if there is no such file. */
  async text(name: string): Promise<string | undefined> {
    try {
      const text = await this.download(this.address(name));
      return HTML_PAGE.test(text) ? undefined : text;
    } catch (cause) {
      checkSignal('loading the model', this.signal);
      // With no server, the stored files are all that the folder had.
      if (isAbsent(cause) || this.cache?.isOffline) return undefined;
      throw failure(`cannot read ${this.address(name)}`, cause);
    }
  }

  async json<T>(name: string): Promise<T | undefined> {
    const text = await this.text(name);
    try {
      return text === undefined ? undefined : JSON.parse(text);
    } catch (cause) {
      throw failure(`${this.address(name)} is not JSON`, cause);
    }
  }

  async requiredJson<T>(name: string): Promise<T> {
    const found = await this.json<T>(name);
    if (found) return found;
    const hint = this.url.host === 'huggingface.co' ? '. A folder of your own starts with "./"' : '';
    throw new Error(`there is no ${name} in ${this.url}${hint}`);
  }

  /** After the last file has been read. */
  async finish(): Promise<void> {
    await this.cache?.finish();
  }

  private async download(url: URL): Promise<string> {
    const file = (await this.cache?.open(url)) ?? (await openFile(url, this.signal));
    const pieces: BlobPart[] = [];
    for await (const chunk of file.chunks()) pieces.push(chunk.slice());
    return new Blob(pieces).text();
  }
}
