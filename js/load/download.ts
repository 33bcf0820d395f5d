// One version of a file on a server, read from any offset and across dropped connections.
import { failure, fetchOk } from '../base/platform.js';
import { stop, streamChunks } from './chunks.js';

/** The file's length, unless the response is compressed and so gives another. */
export function lengthOf({ headers }: Response): number | undefined {
  const length = headers.get('Content-Length');
  const isCompressed = (headers.get('Content-Encoding') ?? 'identity') !== 'identity';
  return length === null || isCompressed ? undefined : Number(length);
}

/** What changes when the file does. A date counts whole seconds, so it says nothing of a file made just now. */
function validatorOf({ headers }: Response): string | undefined {
  const modified = headers.get('Last-Modified');
  return headers.get('ETag') ?? (modified && modified !== headers.get('Date') ? modified : undefined);
}

export const forbidsStoring = ({ headers }: Response): boolean =>
  /(^|,)\s*no-store\s*(,|$)/i.test(headers.get('Cache-Control') ?? '');

/** The signatures of S3, Google Cloud Storage, CloudFront and Azure, and the parameters that change with each. */
const SIGNATURE = /[?&](X-Amz-Signature|X-Goog-Signature|Signature|sig)=/;
const SIGNING_PARAMETER = /^(X-Amz-.*|X-Goog-.*|Signature|Expires|Policy|Key-Pair-Id|sig|s[et]|sk[et])=/;

/** Where a response came from, in a form that does not change each time that the address is signed. */
function placeOf(address: string): string {
  const [path, ...parameters] = address.split(/[?&]/);
  return SIGNATURE.test(address)
    ? [path, ...parameters.filter((each) => !SIGNING_PARAMETER.test(each))].join()
    : address;
}

export class Download {
  readonly size: number | undefined;
  /** Where a redirect led. */
  readonly target: URL | undefined;
  readonly forbidsStoring: boolean;
  private readonly validator: string | undefined;
  private unread: Response | undefined;

  private constructor(
    readonly url: URL,
    private readonly init: RequestInit & { signal: AbortSignal },
    response: Response,
  ) {
    this.unread = response;
    this.validator = validatorOf(response);
    this.size = lengthOf(response);
    this.target = response.redirected ? new URL(response.url) : undefined;
    this.forbidsStoring = forbidsStoring(response);
  }

  /** Waits for the headers. */
  static async start(url: URL, init: Download['init']): Promise<Download> {
    return new Download(url, init, await fetchOk(url, init));
  }

  /**
   * Names this version, if it may be used again. A validator holds only for the address that gave it, and the size is
   * part of the name because some hosts give every file the same date. Stored copies carry it, so its form must stay.
   */
  get version(): string | undefined {
    const { validator, size, target } = this;
    if (!validator || this.forbidsStoring) return undefined;
    return target ? `${validator} ${size} ${placeOf(target.href)}` : `${validator} ${size}`;
  }

  /** Drops the first response, if it has not been read. A later read asks again. */
  close(): void {
    stop(this.unread?.body);
    this.unread = undefined;
  }

  /** After a break it asks for the rest, for as long as each attempt gets further than the last. */
  async *chunks(from = 0): AsyncGenerator<Uint8Array> {
    for (let position = from; ; ) {
      const start = position;
      let [response, offset] = await this.request(position);
      try {
        for await (const chunk of streamChunks(response.body, this.init.signal)) {
          const fresh = chunk.subarray(Math.min(position - offset, chunk.length));
          offset += chunk.length;
          position += fresh.length;
          if (fresh.length) yield fresh;
        }
        return;
      } catch (cause) {
        if (this.validator && position > start && !this.init.signal.aborted) continue;
        throw failure(`the download broke off after ${position} bytes`, cause);
      }
    }
  }

  /** A response of this version that reaches `position`, and the offset at which it starts. */
  private async request(position: number): Promise<[Response, number]> {
    const { unread, url, target, init } = this;
    if (unread && position === 0) {
      this.unread = undefined;
      return [unread, 0];
    }
    this.close();
    // A redirect may lead elsewhere by now, so its old target comes first. That may have expired, if it was signed.
    const attempts = [...(target ? [target] : []), url].flatMap((address) =>
      (position ? [true, false] : [false]).map((isRange) => ({ address, isRange })),
    );
    for (const { address, isRange } of attempts) {
      // If-Range would need a preflight across origins, so the validator is compared here instead.
      const headers: HeadersInit = isRange ? { Range: `bytes=${position}-` } : {};
      const response = await fetchOk(address, { ...init, headers, cache: 'no-store' }).catch((cause) => {
        if (!isRange && address === url) throw failure(`the download broke off after ${position} bytes`, cause);
      });
      if (response && this.isSameFile(response, address)) {
        if (response.status !== 206) return [response, 0];
        if (this.isRest(response, position)) return [response, position];
      }
      stop(response?.body);
    }
    throw new Error('the file changed on the server while it was being read');
  }

  private isSameFile(response: Response, asked: URL): boolean {
    const place = placeOf(response.redirected ? response.url : asked.href);
    return validatorOf(response) === this.validator && place === placeOf((this.target ?? this.url).href);
  }

  /** Another origin may hide Content-Range, but never the length. */
  private isRest(response: Response, position: number): boolean {
    const length = lengthOf(response);
    const range = response.headers.get('Content-Range');
    if (length === undefined) return false;
    const end = position + length;
    return range === null ? end === this.size : range === `bytes ${position}-${end - 1}/${end}`;
  }
}
