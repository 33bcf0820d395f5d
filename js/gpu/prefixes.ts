// GPU tensors that are the first rows of a store with room to grow: a decoder's caches. See src/session/caches.c.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { Held, Read } from './buffers.js';
import type { Gpu } from './device.js';

/** Where a tensor's bytes lie in a buffer: `count` stretches, `stride` apart. */
export interface Stretches {
  count: number;
  bytes: number;
  stride: number;
}

export interface Prefix {
  readonly gpu: Gpu;
  readonly store: Held;
  readonly storeDims: readonly number[];
  /** As text, since callers assign to a tensor's. */
  readonly dims: string;
  /** Nothing has been written after its rows. The first run that it is fed to takes this right. */
  mayAppend: boolean;
}

const prefixes = new WeakMap<Tensor, Prefix>();

/** The matrices of a float32 prefix. */
export function stretchesOf(dims: readonly number[], storeDims: readonly number[]): Stretches {
  const [rows = 0, columns = 0] = dims.slice(-2);
  const count = dims.slice(0, -2).reduce((product, size) => product * size);
  return { count, bytes: 4 * rows * columns, stride: 4 * (storeDims.at(-2) as number) * columns };
}

export function readsOf(buffer: GPUBuffer, { count, bytes, stride }: Stretches, into: Uint8Array): Read[] {
  return Array.from({ length: count }, (_, i) => ({
    buffer,
    offset: i * stride,
    bytes,
    take: (data) => into.set(data, i * bytes),
  }));
}

function denseCopy(gpu: Gpu, from: Held, { count, bytes, stride }: Stretches): Held {
  const copy = gpu.buffers.take(count * bytes);
  const record = (): GPUCommandBuffer[] => {
    const encoder = gpu.device.createCommandEncoder();
    for (let i = 0; i < count; i++) encoder.copyBufferToBuffer(from.buffer, i * stride, copy.buffer, i * bytes, bytes);
    return [encoder.finish()];
  };
  // If it fails the buffer is invalid, which whatever uses it next will report.
  gpu.perform([], record).catch(() => {});
  return copy;
}

/** Where a GPU tensor's elements are now. */
export interface Place {
  held: Held;
  stretches: Stretches;
}

/** Makes a tensor a prefix, until its `gpuBuffer` is read. That moves it to a dense buffer, which the caller may write. */
export function markPrefix(gpu: Gpu, tensor: Tensor, place: Place, storeDims: readonly number[]): void {
  prefixes.set(tensor, { gpu, store: place.held, storeDims, dims: String(tensor.dims), mayAppend: true });
  const get = (): GPUBuffer => {
    if (tensor.location !== 'gpu-buffer') return Reflect.get(Object.getPrototypeOf(tensor), 'gpuBuffer', tensor);
    if (prefixes.delete(tensor)) {
      const { held, stretches } = place;
      const bytes = stretches.count * stretches.bytes;
      place.held = denseCopy(gpu, held, stretches);
      place.stretches = { count: 1, bytes, stride: bytes };
      gpu.letGo(held);
    }
    return place.held.buffer as never;
  };
  Object.defineProperty(tensor, 'gpuBuffer', { get });
}

/** What a tensor is a prefix of, if this GPU can use it as one. */
export function prefixOf(tensor: Tensor, gpu: Gpu): Prefix | undefined {
  const prefix = prefixes.get(tensor);
  return prefix?.gpu === gpu && prefix.dims === String(tensor.dims) && tensor.type === 'float32' ? prefix : undefined;
}

/** A dispatch cannot read the buffer that it writes, so a store that is fed twice in one run does not grow in place. */
export function forbidAliases(feeds: InferenceSession.FeedsType): void {
  const fed = new Map<Held, Prefix>();
  for (const name in feeds) {
    const prefix = prefixes.get(feeds[name] as Tensor);
    if (!prefix) continue;
    const other = fed.get(prefix.store);
    if (other) other.mayAppend = prefix.mayAppend = false;
    fed.set(prefix.store, prefix);
  }
}
