// Plays the core's lists of commands. src/gpu/queue.h describes them.
import { node } from '../platform.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { Held } from './buffers.js';
import type { Gpu, Read } from './device.js';
import { Shader } from './shaders.js';
import { type Lap, Stopwatch } from './stopwatch.js';

const [CREATE, BORROW, FORGET, WRITE, READ, COMPILE, DISPATCH, LABEL] = [0, 1, 2, 3, 4, 5, 6, 7];
const LENGTH_SHIFT = 8;
const COPY_BYTES = 1 << 22;

/** For a binding that cannot take shared memory. */
let unshared: Uint8Array | undefined;

export class Player {
  /** If set, passes are timed into it. A labelled kernel has a pass of its own. */
  laps: Lap[] | undefined;

  /** A shader that did not compile is its error. */
  private readonly named = new Map<number, Held | Shader | Error>();

  private readonly lent: Held[] = [];

  // While a list is being recorded.
  private encoder: GPUCommandEncoder | undefined;
  private pass: GPUComputePassEncoder | undefined;
  private stopwatch: Stopwatch | undefined;
  private label = '';
  private pipeline: GPUComputePipeline | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly core: Pointer,
    private readonly gpu: Gpu,
  ) {}

  buffer(name: number): Held {
    return this.named.get(name) as Held;
  }

  /** Takes over the holding of a buffer that the core has borrowed. */
  lend(held: Held): void {
    this.lent.push(held);
  }

  /** Plays what the core has queued, and waits for its reads and for those that `alsoRead` then gives. */
  async play(alsoRead?: () => Read[]): Promise<void> {
    const { c, result, error } = this.runtime;
    c.dn_wasm_commands(this.core, result);
    const first = this.runtime.word(result) >>> 2;
    const words = this.runtime.heap.words.slice(first, first + this.runtime.word(result + 4));
    try {
      const compiling = this.compile(words);
      const shaders = compiling.length ? await Promise.all(compiling) : [];
      const reads: Read[] = [];
      this.stopwatch = this.laps && new Stopwatch(this.gpu.device, this.laps);
      await this.gpu.perform(reads, () => this.record(words, shaders, reads, alsoRead));
    } catch (cause) {
      c.dn_wasm_played(this.core, true, error);
      throw cause;
    } finally {
      this.stopwatch?.destroy();
    }
    this.runtime.check(c.dn_wasm_played(this.core, false, error));
  }

  forgetAll(): void {
    for (const name of this.named.keys()) this.forget(name);
    for (const held of this.lent.splice(0)) this.gpu.buffers.letGo(held);
  }

  private forget(name: number): void {
    const thing = this.named.get(name);
    this.named.delete(name);
    if (thing && 'buffer' in thing) this.gpu.buffers.letGo(thing);
  }

  /** Starts every new shader at once. */
  private compile(words: Uint32Array): Promise<Shader | Error>[] {
    const shaders: Promise<Shader | Error>[] = [];
    for (let at = 0; at < words.length; at += (words[at] as number) >>> LENGTH_SHIFT) {
      if (((words[at] as number) & 0xff) !== COMPILE) continue;
      const [text = 0, count = 0, written = 0, parameterBytes = 0] = words.subarray(at + 2);
      shaders.push(
        this.gpu.shaders.get(this.runtime.string(text), count, written, parameterBytes).catch((error) => error),
      );
    }
    return shaders;
  }

  /** After a failure it still goes to the end, so that the names stay as the core believes. */
  private record(words: Uint32Array, shaders: (Shader | Error)[], reads: Read[], alsoRead?: () => Read[]) {
    const read: Held[] = [];
    const errors: unknown[] = [];
    shaders.reverse();
    for (let at = 0, end = 0; at < words.length; at = end) {
      end = at + ((words[at] as number) >>> LENGTH_SHIFT);
      const name = words[at + 1] as number;
      const second = words[at + 2] as number;
      const third = words[at + 3] as number;
      try {
        switch ((words[at] as number) & 0xff) {
          case DISPATCH:
            this.dispatch(words, at, end);
            break;
          case CREATE:
            this.named.set(name, this.gpu.buffers.take(second));
            break;
          case BORROW:
            this.named.set(name, this.lent.shift() as Held);
            break;
          case FORGET:
            this.forget(name);
            break;
          case WRITE:
            this.write(this.buffer(name).buffer, second, third);
            break;
          case READ: {
            // Reads are made at the end, so the buffer must not be reused before then.
            const { buffer } = this.buffer(name);
            read.push(this.gpu.buffers.share(buffer) as Held);
            reads.push({ buffer, bytes: third, take: (data) => this.runtime.heap.bytes.set(data, second) });
            break;
          }
          case COMPILE:
            this.named.set(name, shaders.pop() as Shader | Error);
            break;
          case LABEL:
            this.endPass();
            this.label = this.runtime.string(name);
        }
      } catch (error) {
        errors.push(error);
      }
    }
    this.endPass();
    for (const held of read) this.gpu.buffers.letGo(held);
    const encoder = this.encoder;
    this.encoder = undefined;
    this.label = '';
    if (errors.length) throw errors[0];
    reads.push(...(alsoRead?.() ?? []), ...((encoder && this.stopwatch?.resolve(encoder)) ?? []));
    return encoder;
  }

  private endPass(): void {
    this.pass?.end();
    this.pass = this.pipeline = undefined;
  }

  private dispatch(words: Uint32Array, at: number, end: number): void {
    const shader = this.named.get(words[at + 1] as number);
    if (!(shader instanceof Shader)) throw shader;
    this.encoder ??= this.gpu.device.createCommandEncoder();
    this.pass ??= this.encoder.beginComputePass(this.stopwatch?.time(this.label) ?? {});
    const buffers: Held[] = [];
    for (let i = at + 5; i < end; i++) buffers.push(this.buffer(words[i] as number));
    if (this.pipeline !== shader.pipeline) this.pass.setPipeline(shader.pipeline);
    this.pipeline = shader.pipeline;
    if (shader.parameterBytes) this.pass.setBindGroup(0, shader.bindGroup(buffers), words, at + 4, 1);
    else this.pass.setBindGroup(0, shader.bindGroup(buffers));
    this.pass.dispatchWorkgroups(words[at + 2] as number, words[at + 3] as number);
  }

  /** A write takes effect before the next submit, so what has been recorded must go first. */
  private write(buffer: GPUBuffer, address: Pointer, bytes: number): void {
    const { queue } = this.gpu.device;
    this.endPass();
    if (this.encoder) queue.submit([this.encoder.finish()]);
    this.encoder = undefined;

    const data = this.runtime.heap.bytes.subarray(address, address + bytes);
    if (!node || data.buffer instanceof ArrayBuffer) {
      queue.writeBuffer(buffer, 0, data);
      return;
    }
    unshared ??= new Uint8Array(COPY_BYTES);
    for (let offset = 0; offset < bytes; offset += COPY_BYTES) {
      const piece = data.subarray(offset, offset + COPY_BYTES);
      unshared.set(piece);
      queue.writeBuffer(buffer, offset, unshared, 0, piece.length);
    }
  }
}
