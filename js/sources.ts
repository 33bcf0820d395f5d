// The places that a model's files come from.
import { checkKind } from './checks.js';
import { toUrl } from './platform.js';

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

export function toSource(value: unknown): Source {
  const kind = classOf(value);
  if (typeof value === 'string' || kind === 'URL') return toUrl(String(value));
  if (kind === 'ArrayBuffer' || kind === 'SharedArrayBuffer') return new Uint8Array(value as ArrayBuffer);
  if (kind && /^(Uint8Array|Blob|File|Response|ReadableStream)$/.test(kind)) return value as Source;
  const kinds = 'a URL, a path, a Blob, a Response, a ReadableStream, a Uint8Array or an ArrayBuffer';
  throw new TypeError(`a model's file must be ${kinds}, not ${kind ?? typeof value}`);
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

/** Finds a file that the model names: in the `externalData` option, or else beside the model. */
export function externalSource(name: string, model: Source, externalData?: ExternalData): Source {
  const files = listExternal(externalData);
  const bare = (path: string): string => path.replace(/^\.\//, '');
  const file =
    files.find(({ path }) => bare(path) === bare(name)) ?? files.find(({ path }) => path.endsWith(`/${bare(name)}`));
  if (file) return toSource(file.data);
  const url = urlOf(model);
  if (url && url.protocol !== 'blob:' && url.protocol !== 'data:') {
    return new URL(name.split('/').map(encodeURIComponent).join('/'), url);
  }
  throw new Error(`the model keeps weights in "${name}": give that file in the externalData option`);
}
