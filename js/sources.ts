// The places that a model's files come from, each read as a series of chunks.
import type { InferenceSession } from 'onnxruntime-common';
import { fetchOk, fileSystemFor, toUrl } from './platform.js';

export type Source = URL | Blob | Uint8Array;
type ExternalData = InferenceSession.SessionOptions['externalData'];

const CHUNK_BYTES = 1 << 20;

/** The name of a value's built-in class. Unlike `instanceof`, it holds across frames and test sandboxes. */
export function classOf(value: unknown): string | undefined {
  return (value as { [Symbol.toStringTag]?: string } | null | undefined)?.[Symbol.toStringTag];
}

export function toSource(value: unknown): Source {
  const kind = classOf(value);
  if (typeof value === 'string' || kind === 'URL') return toUrl(String(value));
  if (kind === 'ArrayBuffer' || kind === 'SharedArrayBuffer') return new Uint8Array(value as ArrayBuffer);
  if (kind === 'Uint8Array' || kind === 'Blob' || kind === 'File') return value as Uint8Array | Blob;
  throw new TypeError(
    `a model's file must be a URL, a path, a Blob, a Uint8Array or an ArrayBuffer, not ${kind ?? typeof value}`,
  );
}

/** A source's name for messages, if it has one. */
export function nameOf(source: Source): string | undefined {
  if (!(source instanceof URL)) return (source as File).name;
  return source.protocol === 'data:' ? undefined : source.href;
}

/** Finds a file that the model names: in the `externalData` option, or else beside the model. */
export function externalSource(name: string, model: Source, externalData: ExternalData = []): Source {
  const files = externalData.map((file) => (typeof file === 'string' ? { path: file, data: file } : file));
  const bare = (path: string): string => path.replace(/^\.\//, '');
  const file =
    files.find(({ path }) => bare(path) === bare(name)) ?? files.find(({ path }) => path.endsWith(`/${bare(name)}`));
  if (file) return toSource(file.data);
  if (model instanceof URL && model.protocol !== 'blob:' && model.protocol !== 'data:') {
    return new URL(name.split('/').map(encodeURIComponent).join('/'), model);
  }
  throw new Error(`the model keeps weights in "${name}": give that file in the externalData option`);
}

/** A chunk lasts only until the next is asked for: one buffer serves the whole file where that is possible. */
export async function* chunksOf(source: Source): AsyncGenerator<Uint8Array> {
  if (ArrayBuffer.isView(source)) return yield source;
  if (!(source instanceof URL)) return yield* streamChunks(source.stream());
  const file = await fileSystemFor(source)?.open(source);
  if (file) return yield* fileChunks(file);
  const { body } = await fetchOk(source);
  if (body) yield* streamChunks(body);
}

async function* fileChunks(file: import('node:fs/promises').FileHandle): AsyncGenerator<Uint8Array> {
  try {
    const buffer = new Uint8Array(CHUNK_BYTES);
    for (;;) {
      const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES);
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

/** The default reader allocates every chunk, which the collector frees late, so it is the second choice. */
function openReader(stream: ReadableStream<Uint8Array>): ReadableStreamBYOBReader | ReadableStreamDefaultReader {
  try {
    return stream.getReader({ mode: 'byob' });
  } catch {
    return stream.getReader();
  }
}

async function* streamChunks(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = openReader(stream);
  try {
    for (let buffer = new ArrayBuffer(CHUNK_BYTES); ; ) {
      // The default reader ignores the argument.
      const { done, value } = await reader.read(new Uint8Array(buffer));
      if (done) return;
      yield value;
      buffer = value.buffer;
    }
  } finally {
    // Stops the download of a file that was refused. A stream that failed has already thrown its error.
    reader.cancel().catch(() => {});
  }
}
