// The places that a model's files come from.
import { checkKind } from './checks.js';
import { toUrl } from './platform.js';
import { quoted } from './text.js';

export type Source = URL | Blob | Uint8Array | Response | ReadableStream<Uint8Array>;
export interface ExternalFile {
  path: string;
  data: string | Source | ArrayBufferLike;
}
export type ExternalData = readonly (string | URL | ExternalFile)[];

/** The name of a value's built-in class. Unlike `instanceof`, it holds across frames and test sandboxes. */
export function classOf(value: unknown): string | undefined {
  return (value as { [Symbol.toStringTag]?: string } | null | undefined)?.[Symbol.toStringTag];
}

export function toSource(value: unknown, what = "a model's file"): Source {
  if (typeof URL === 'undefined') throw new Error('in an AudioWorklet, import "dunlin/worklet" (dunlin-worklet.mjs)');
  const kind = classOf(value);
  if (typeof value === 'string' || kind === 'URL') return toUrl(String(value));
  if (kind === 'ArrayBuffer' || kind === 'SharedArrayBuffer') return new Uint8Array(value as ArrayBuffer);
  if (kind && /^(Uint8Array|Blob|File|Response|ReadableStream)$/.test(kind)) return value as Source;
  const kinds = 'a URL, a path, a Blob, a Response, a ReadableStream, a Uint8Array or an ArrayBuffer';
  throw new TypeError(`${what} must be ${kinds}, not ${kind ?? typeof value}`);
}

function urlOf(source: Source): URL | undefined {
  if (source instanceof URL) return source;
  return 'url' in source && source.url ? new URL(source.url) : undefined;
}

/** A source's name for messages, if it has one. */
export function nameOf(source: Source): string | undefined {
  const url = urlOf(source);
  if (!url) return (source as File).name;
  return url.protocol === 'data:' ? undefined : url.href;
}

export function listExternal(externalData?: ExternalData): ExternalFile[] {
  const kind = 'a list of URLs, paths or { path, data }';
  checkKind('externalData', kind, !externalData || Array.isArray(externalData));
  return (externalData ?? []).map((entry) => {
    const isAddress = typeof entry === 'string' || classOf(entry) === 'URL';
    const file = (isAddress ? { path: String(entry), data: entry } : entry) as ExternalFile;
    checkKind('externalData', kind, typeof file?.path === 'string');
    return file;
  });
}

const toUrlPath = (name: string): string => name.split('/').map(encodeURIComponent).join('/');

/** Finds a file that the model names in the `externalData` option. */
export function listedSource(name: string, externalData?: ExternalData): Source | undefined {
  const files = listExternal(externalData);
  const bare = (path: string): string => path.replace(/^\.\//, '');
  const endsWith = (path: string, end: string): boolean => `/${path}`.endsWith(`/${end}`);
  const file =
    files.find(({ path }) => bare(path) === bare(name)) ??
    files.find(({ path }) => endsWith(path, bare(name))) ??
    files.find(({ path }) => endsWith(path.replace(/[?#].*/, ''), toUrlPath(bare(name))));
  return file && toSource(file.data);
}

/**
 * Where else such a file may be, the likeliest first: beside the model, or beside the `target` of its redirect. A query
 * may be a token or a revision that holds for the whole folder, or a signature for the model alone.
 */
export function addressesBeside(name: string, model: Source, target?: URL): URL[] {
  const url = urlOf(model);
  if (!url || url.protocol === 'blob:' || url.protocol === 'data:') {
    throw new Error(`the model keeps weights in ${quoted(name)}: give that file in the externalData option`);
  }
  const addresses = (target ? [url, target] : [url]).flatMap((base) =>
    [base.search, ''].map((query) => new URL(toUrlPath(name) + query, base).href),
  );
  return [...new Set(addresses)].map((address) => new URL(address));
}
