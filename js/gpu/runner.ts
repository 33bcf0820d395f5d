// Runs one session on a GPU, and carries tensors between the core and GPU buffers.
import { type InferenceSession, Tensor } from 'onnxruntime-common';
import { nextTask } from '../platform.js';
import type { NumericArray } from '../types.js';
import { PAUSED, PENDING, type Pointer, type Status } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { type BeforeEach, SLICE_MS } from '../wasm/slices.js';
import { checkedCount, checkTarget, type Form, formOf, readTensor, toTensor, typeOf } from '../wasm/tensors.js';
import { type Held, USAGE } from './buffers.js';
import { type Gpu, type Read, wholeWords } from './device.js';
import { Player } from './player.js';
import { markPrefix, type Place, prefixOf, readsOf, type Stretches, stretchesOf } from './prefixes.js';

/** The types that a `Tensor` may have in a GPU buffer, but for those packed two to a byte. */
const BUFFER_TYPES = new Set(['float32', 'float16', 'int32', 'int64', 'uint32', 'uint8', 'bool']);

export const isOnGpu = (tensor: Tensor | null | undefined): tensor is Tensor => tensor?.location === 'gpu-buffer';

/** One of a run's outputs: its `dn_tensor`, and the caller's to fill, if any. */
export interface Wanted {
  name: string;
  tensor: Pointer;
  target?: Tensor | null | undefined;
}

/** A caller's buffer keeps its identity from run to run, for the sake of the cached bind groups. */
const foreign = new WeakMap<GPUBuffer, Held>();

function asForeign(buffer: GPUBuffer, size: number): Held {
  if (foreign.get(buffer)?.size !== size) foreign.set(buffer, { buffer, size });
  return foreign.get(buffer) as Held;
}

export class GpuRunner {
  readonly player: Player;
  private readonly core: Pointer;
  /** Some outputs stay on the GPU, so caches among them can grow in place. */
  private readonly keepsOutputs: boolean;

  constructor(
    private readonly runtime: Runtime,
    private readonly session: Pointer,
    readonly gpu: Gpu,
    private readonly locations: InferenceSession.SessionOptions['preferredOutputLocation'],
  ) {
    const { c, result, error } = runtime;
    this.core = runtime.take(c.dn_wasm_use_gpu(session, ...gpu.limits, result, error));
    this.player = new Player(runtime, this.core, gpu);
    this.keepsOutputs = locations === 'gpu-buffer' || Object.values(locations ?? {}).includes('gpu-buffer');
    gpu.addSession();
  }

  get canTime(): boolean {
    return this.gpu.device.features.has('timestamp-query');
  }

  /** After the core's session has been released. */
  dispose(): void {
    this.player.forgetAll();
    this.gpu.removeSession();
  }

  /**
   * A `dn_tensor` in the caller's buffer. One of the pool's is held, so its tensor may be disposed while the run
   * waits. A buffer to be written is bound only as far as the tensor goes.
   */
  borrow(tensor: Tensor, toWrite = false): Pointer {
    const prefix = !toWrite && prefixOf(tensor, this.gpu);
    if (!prefix) return this.borrowDense(tensor, toWrite);
    const { c, result, error } = this.runtime;
    const { store, storeDims, mayAppend } = prefix;
    prefix.mayAppend = false;
    const whole = this.borrowDense({ type: tensor.type, dims: storeDims, gpuBuffer: store.buffer } as Tensor, false);
    return this.runtime.take(c.dn_wasm_prefix(whole, tensor.dims.at(-2) as number, mayAppend, result, error));
  }

  private borrowDense(tensor: Tensor, toWrite: boolean): Pointer {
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
    if (size) this.player.lend((!toWrite && this.gpu.buffers.share(buffer)) || asForeign(buffer, size));
    return borrowed;
  }

  /** Takes the run as far as the core's outputs. Their elements are on the GPU, or will be once it has played. */
  compute(inputs: Pointer, outputs: Pointer, beforeEach: BeforeEach, fillsTargets: boolean): Promise<void> {
    const { runtime, session } = this;
    const appends = this.keepsOutputs && !fillsTargets;
    const advance = (feeds: Pointer, isInLoop: boolean): Status => {
      beforeEach(isInLoop);
      return runtime.c.dn_wasm_advance(session, feeds, outputs, appends, runtime.error);
    };
    return this.drive(
      () => advance(inputs, false),
      (isInLoop) => advance(0, isInLoop),
    );
  }

  /** Calls into the session, and resumes for as long as that is paused, or is pending on commands to play. */
  async drive(start: () => Status, resume: (isInLoop: boolean) => Status): Promise<void> {
    if (this.gpu.lost) throw this.gpu.lost;
    try {
      let sliceEnd = performance.now() + SLICE_MS;
      let status = start();
      for (; status === PENDING || status === PAUSED; status = resume(status === PAUSED)) {
        if (status === PENDING) {
          await this.player.play();
        } else if (performance.now() > sliceEnd) {
          await nextTask();
          sliceEnd = performance.now() + SLICE_MS;
        }
      }
      this.runtime.check(status);
    } catch (cause) {
      this.runtime.c.dn_session_abandon(this.session);
      throw cause;
    }
  }

  /** Plays what a failed run has left in the queue, which the core counts on. */
  drain(): Promise<void> {
    return this.player.play().catch(() => {});
  }

  /** Adds to the commands what an output needs. Its `read` goes with them, and `finish` comes after. */
  prepare({ name, tensor, target }: Wanted): { read?: () => Read[]; finish(): Tensor } {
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

    const store = runtime.c.dn_wasm_store(tensor);
    const storeDims = store ? formOf(runtime, store).dims : undefined;
    const stretches = storeDims ? stretchesOf(form.dims, storeDims) : { count: 1, bytes, stride: bytes };
    const buffer = this.nameOf(store || tensor);
    if (stays) return { finish: () => this.giveOut(player.buffer(buffer).buffer, form, stretches, storeDims) };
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
  private giveOut(buffer: GPUBuffer, { type, dims, count }: Form, stretches: Stretches, storeDims?: number[]): Tensor {
    const { gpu } = this;
    const place: Place = { held: gpu.buffers.share(buffer) as Held, stretches };
    const download = async (): Promise<NumericArray> => {
      const copy = new Uint8Array(stretches.count * stretches.bytes);
      await gpu.perform(readsOf(place.held.buffer, place.stretches, copy));
      return new type.array(copy.buffer, 0, count);
    };
    const options = { dataType: type.name, dims, download, dispose: () => gpu.letGo(place.held) };
    const tensor = Tensor.fromGpuBuffer(buffer, options as Parameters<typeof Tensor.fromGpuBuffer>[1]);
    if (storeDims) markPrefix(gpu, tensor, place, storeDims);
    return tensor;
  }
}
