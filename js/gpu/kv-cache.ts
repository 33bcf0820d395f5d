// GPU tensors that are KV cache views: the start of a buffer with room to grow. The core decides when one is made and
// when it grows in place (src/session/kv_cache.c). This only carries them between runs, which they may outlive.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { Held, Read } from './buffers.js';
import type { Gpu } from './device.js';

/** Where a tensor's bytes lie in a buffer: `count` stretches, `stride` apart. */
export interface Stretches {
  count: number;
  bytes: number;
  stride: number;
}

/** The shape of a cache's whole buffer, and the axis along which a view is shorter. */
export interface CacheShape {
  dims: readonly number[];
  axis: number;
}

export interface CacheView {
  readonly gpu: Gpu;
  readonly held: Held;
  readonly shape: CacheShape;
  /** The tensor's type and dims as text, since callers assign to those. */
  readonly form: string;
  /** Nothing has been written after its end. The first run that it is fed to takes this right. */
  mayAppend: boolean;
}

const views = new WeakMap<Tensor, CacheView>();

const describe = ({ type, dims }: Tensor): string => `${type}[${dims}]`;

/** Of a tensor of so many bytes, which is dense unless it is a view of a cache. */
export function stretchesOf(bytes: number, dims: readonly number[], cache?: CacheShape): Stretches {
  if (!cache) return { count: 1, bytes, stride: bytes };
  const count = dims.slice(0, cache.axis).reduce((product, size) => product * size, 1);
  const rowBytes = bytes / count / (dims[cache.axis] as number);
  return { count, bytes: bytes / count, stride: rowBytes * (cache.dims[cache.axis] as number) };
}

export function readsOf(buffer: GPUBuffer, { count, bytes, stride }: Stretches, into: Uint8Array): Read[] {
  return Array.from({ length: count }, (_, i) => ({
    buffer,
    offset: i * stride,
    bytes,
    take: (data) => into.set(data, i * bytes),
    // A new array's pages come as they are first written, which can take longer than the copy.
    getReady: () => into.fill(0, i * bytes, (i + 1) * bytes),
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

/** Makes a tensor a view, until its `gpuBuffer` is read. That moves it to a dense buffer, which the caller may write. */
export function markCacheView(gpu: Gpu, tensor: Tensor, place: Place, shape: CacheShape): void {
  views.set(tensor, { gpu, held: place.held, shape, form: describe(tensor), mayAppend: true });
  const get = (): GPUBuffer => {
    if (tensor.location !== 'gpu-buffer') return Reflect.get(Object.getPrototypeOf(tensor), 'gpuBuffer', tensor);
    if (views.delete(tensor)) {
      const { held, stretches } = place;
      place.held = denseCopy(gpu, held, stretches);
      place.stretches = stretchesOf(stretches.count * stretches.bytes, tensor.dims);
      gpu.letGo(held);
    }
    return place.held.buffer as never;
  };
  Object.defineProperty(tensor, 'gpuBuffer', { get });
}

/** What a tensor is a view of, if this GPU can use it as one. */
export function cacheViewOf(tensor: Tensor, gpu: Gpu): CacheView | undefined {
  const view = views.get(tensor);
  return view?.gpu === gpu && view.form === describe(tensor) ? view : undefined;
}

/** A dispatch cannot read the buffer that it writes, so a cache that is fed twice in one run does not grow in place. */
export function forbidAliases(feeds: InferenceSession.FeedsType): void {
  const fed = new Map<Held, CacheView>();
  for (const name in feeds) {
    const view = views.get(feeds[name] as Tensor);
    if (!view) continue;
    const other = fed.get(view.held);
    if (other) other.mayAppend = view.mayAppend = false;
    fed.set(view.held, view);
  }
}
