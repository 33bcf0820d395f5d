// Streams a model's files into a `dn_loader` through a small window, so that no file is ever held whole.
import type { InferenceSession } from 'onnxruntime-common';
import { failure } from '../platform.js';
import { chunksOf, externalSource, nameOf, type Source } from '../sources.js';
import type { Pointer } from './abi.js';
import type { Runtime } from './runtime.js';

/** Small enough to stay in the cache between the copy in and the copy out. */
const WINDOW_BYTES = 1 << 18;
const WORD_BYTES = 8;

function write(runtime: Runtime, loader: Pointer, window: Pointer, chunk: Uint8Array): void {
  // Into shared memory, browsers copy byte by byte unless both sides are aligned alike.
  const address = window + (chunk.byteOffset % WORD_BYTES);
  for (let offset = 0; offset < chunk.length; offset += WINDOW_BYTES) {
    const piece = chunk.subarray(offset, offset + WINDOW_BYTES);
    runtime.heap.bytes.set(piece, address);
    runtime.check(runtime.c.dn_loader_write(loader, address, piece.length, runtime.error));
  }
}

/** Returns a `dn_model` for the caller to release. */
export async function loadModel(
  runtime: Runtime,
  model: Source,
  { externalData }: InferenceSession.SessionOptions,
): Promise<Pointer> {
  const { c, result, error } = runtime;
  const loader = runtime.take(c.dn_loader_create(runtime.engine, result, error));
  let window = 0;
  let name = nameOf(model);
  try {
    window = runtime.allocate(WINDOW_BYTES + WORD_BYTES);
    for (let source = model; ; ) {
      for await (const chunk of chunksOf(source)) write(runtime, loader, window, chunk);
      const nextFile = runtime.take(c.dn_loader_end_file(loader, result, result + 4, error));
      if (!nextFile) return runtime.word(result + 4);
      const path = runtime.string(nextFile);
      source = externalSource(path, model, externalData);
      name = nameOf(source) ?? path;
    }
  } catch (cause) {
    throw failure(`cannot load ${name ?? 'the model'}`, cause);
  } finally {
    c.free(window);
    c.dn_loader_release(loader);
  }
}
