// Reads bytes, streams and files on disk as a series of chunks.

/** A chunk lasts only until the next is asked for: one buffer serves the whole file where that is possible. */
export type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

const CHUNK_BYTES = 1 << 20;

export function* byteChunks(bytes: Uint8Array): Generator<Uint8Array> {
  for (let offset = 0; offset < bytes.length; offset += CHUNK_BYTES) yield bytes.subarray(offset, offset + CHUNK_BYTES);
}

export async function* diskChunks(opening: Promise<import('node:fs/promises').FileHandle>): AsyncGenerator<Uint8Array> {
  const file = await opening;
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

/** Stops a download that is not wanted. A stream that failed has nothing more to say. */
export function stop(stream: Pick<ReadableStream, 'cancel'> | null | undefined): void {
  stream?.cancel().catch(() => {});
}

export async function* streamChunks(
  stream: ReadableStream<Uint8Array> | null,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  if (!stream) return;
  const reader = openReader(stream);
  const cancel = (): void => stop(reader);
  signal.addEventListener('abort', cancel);
  try {
    for (let buffer = new ArrayBuffer(CHUNK_BYTES); !signal.aborted; ) {
      // The default reader ignores the argument.
      const { done, value } = await reader.read(new Uint8Array(buffer));
      if (done) break;
      if (!ArrayBuffer.isView(value)) throw new TypeError(`a stream must give Uint8Arrays, not a ${typeof value}`);
      yield* byteChunks(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
      buffer = value.buffer as ArrayBuffer;
    }
    signal.throwIfAborted();
  } finally {
    signal.removeEventListener('abort', cancel);
    cancel();
  }
}
