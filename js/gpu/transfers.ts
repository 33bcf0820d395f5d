// Carries a session's tensors between the core and WebGPU's buffers.
import { type InferenceSession, Tensor } from 'onnxruntime-common';
import type { NumericArray } from '../base/types.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { checkedCount, checkTarget, type Form, formOf, readTensor, toTensor, typeOf } from '../wasm/tensors.js';
import { type Held, USAGE } from './buffers.js';
import { type Gpu, wholeWords } from './device.js';
import {
  type CacheShape,
  cacheViewOf,
  markCacheView,
  type Place,
  readsOf,
  type Stretches,
  stretchesOf,
} from './kv-cache.js';
import { type Loan, Player } from './player.js';
import { GpuRunner, isOnGpu, type Prepared, type Wanted } from './runner.js';
import { snapshot } from './snapshots.js';

export type Locations = InferenceSession.SessionOptions['preferredOutputLocation'];

/** The types that a `Tensor` may have in a GPU buffer, but for those packed two to a byte. */
const BUFFER_TYPES = new Set(['float32', 'float16', 'int32', 'int64', 'uint32', 'uint8', 'bool']);

/** A caller's buffer keeps its identity from run to run, for the sake of the cached bind groups. */
const foreign = new WeakMap<GPUBuffer, Held>();

function asForeign(buffer: GPUBuffer, size: number): Held {
  if (foreign.get(buffer)?.size !== size) foreign.set(buffer, { buffer, size });
  return foreign.get(buffer) as Held;
}

export class WebGpuRunner extends GpuRunner<Gpu> {
  readonly player: Player;
  /** The feeds of the call in progress that its caller can write. */
  private readonly exposed: Loan[] = [];
  /** The buffers that waiting runs will fill, each with the last such run. A later run is fed what that leaves. */
  private readonly filling = new WeakMap<GPUBuffer, Promise<unknown>>();

  constructor(
    runtime: Runtime,
    session: Pointer,
    gpu: Gpu,
    private readonly locations: Locations,
  ) {
    super(runtime, session, gpu, locations === 'gpu-buffer' || Object.values(locations ?? {}).includes('gpu-buffer'));
    this.player = new Player(runtime, this.core, gpu);
    gpu.addSession();
  }

  /**
   * A `dn_tensor` in the caller's buffer. One of the pool's is held, so its tensor may be disposed while the run
   * waits. A buffer to be written is bound only as far as the tensor goes.
   */
  borrow(tensor: Tensor, toWrite = false): Pointer {
    const view = !toWrite && cacheViewOf(tensor, this.gpu);
    if (!view) return this.borrowDense(tensor, toWrite ? 'target' : 'feed');
    const { c, result, error } = this.runtime;
    const { held, mayAppend } = view;
    const { dims, axis } = view.shape;
    view.mayAppend = false;
    const buffer = this.borrowDense({ type: tensor.type, dims, gpuBuffer: held.buffer } as Tensor, 'cache');
    return this.runtime.take(c.dn_wasm_cache_view(buffer, axis, tensor.dims[axis] as number, mayAppend, result, error));
  }

  override snapshotFeeds(targets: Iterable<Tensor | null> = [], call?: Promise<unknown>): Promise<void> | undefined {
    const { filling } = this;
    const loans = this.exposed.splice(0).filter(({ held }) => !filling.has(held.buffer));
    for (const target of targets) {
      if (!isOnGpu(target) || !call) continue;
      const buffer = target.gpuBuffer as GPUBuffer;
      const filled = (): boolean => filling.get(buffer) === call && filling.delete(buffer);
      filling.set(buffer, call);
      call.then(filled, filled);
    }
    return loans.length ? snapshot(this.gpu, this.player, loans) : undefined;
  }

  override forgetFeeds(): void {
    this.exposed.length = 0;
  }

  /** The caller never sees a cache's own buffer. */
  private borrowDense(tensor: Tensor, use: 'feed' | 'cache' | 'target'): Pointer {
    const { runtime } = this;
    const { c, shape, result, error } = runtime;
    const type = typeOf(tensor);
    if (!BUFFER_TYPES.has(type.name)) throw new Error(`a ${type.name} tensor cannot be in a GPU buffer`);
    const size = wholeWords(checkedCount(tensor) * type.array.BYTES_PER_ELEMENT);
    const buffer = tensor.gpuBuffer as GPUBuffer;
    if (!(buffer?.usage & USAGE.storage)) throw new Error('its GPU buffer lacks the STORAGE usage');
    if (buffer.size < size) throw new Error(`dims [${tensor.dims}] need a buffer of ${size} bytes, not ${buffer.size}`);

    runtime.writeDims(tensor.dims);
    const borrowed = runtime.take(c.dn_wasm_borrow(this.core, type.code, tensor.dims.length, shape, result, error));
    if (!size) return borrowed;
    const loan = { held: (use !== 'target' && this.gpu.buffers.share(buffer)) || asForeign(buffer, size), bytes: size };
    this.player.lend(loan);
    if (use === 'feed') this.exposed.push(loan);
    return borrowed;
  }

  prepare({ name, tensor, target }: Wanted): Prepared {
    const { runtime, player } = this;
    const form = formOf(runtime, tensor);
    const bytes = form.count * form.type.array.BYTES_PER_ELEMENT;
    if (target) checkTarget(form, target);
    if (isOnGpu(target)) {
      const to = this.borrow(target, true);
      const status = runtime.c.dn_wasm_copy(this.core, tensor, to, runtime.error);
      runtime.c.dn_tensor_release(to);
      runtime.check(status);
      return { finish: () => target };
    }
    const location = typeof this.locations === 'string' ? this.locations : this.locations?.[name];
    const fits = bytes > 0 && bytes <= this.gpu.bindingBytes && BUFFER_TYPES.has(form.type.name);
    const stays = location === 'gpu-buffer' && !target && fits;
    if (!stays && runtime.c.dn_tensor_data(tensor)) return { finish: () => readTensor(runtime, tensor, target) };

    const whole = runtime.c.dn_wasm_cache_buffer(tensor);
    const cache = whole ? { dims: formOf(runtime, whole).dims, axis: runtime.c.dn_wasm_cache_axis(tensor) } : undefined;
    const stretches = stretchesOf(bytes, form.dims, cache);
    const buffer = this.nameOf(whole || tensor);
    if (stays) return { finish: () => this.giveOut(player.buffer(buffer).buffer, form, stretches, cache) };
    const copy = new Uint8Array(bytes);
    return {
      read: () => readsOf(player.buffer(buffer).buffer, stretches, copy),
      finish: () => toTensor(form, new form.type.array(copy.buffer, 0, form.count), target),
    };
  }

  private nameOf(tensor: Pointer): number {
    const { runtime } = this;
    return runtime.take(runtime.c.dn_wasm_buffer(this.core, tensor, runtime.result, runtime.error));
  }

  /** The tensor belongs to the device, and so outlives the session. */
  private giveOut(buffer: GPUBuffer, { type, dims, count }: Form, stretches: Stretches, cache?: CacheShape): Tensor {
    const { gpu } = this;
    const place: Place = { held: gpu.buffers.share(buffer) as Held, stretches };
    const download = async (): Promise<NumericArray> => {
      const copy = new Uint8Array(stretches.count * stretches.bytes);
      await gpu.perform(readsOf(place.held.buffer, place.stretches, copy));
      return new type.array(copy.buffer, 0, count);
    };
    const options = { dataType: type.name, dims, download, dispose: () => gpu.letGo(place.held) };
    const tensor = Tensor.fromGpuBuffer(buffer, options as Parameters<typeof Tensor.fromGpuBuffer>[1]);
    if (cache) markCacheView(gpu, tensor, place, cache);
    return tensor;
  }
}
