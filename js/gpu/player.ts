// Plays the core's lists of commands on WebGPU.
import { node } from '../base/platform.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { Held, Read } from './buffers.js';
import { BORROW, CommandPlayer, DISPATCH, LABEL, READ, SUBMIT, WRITE } from './commands.js';
import type { Gpu } from './device.js';
import { type Dispatch, Recorder } from './recorder.js';
import type { Shader } from './shaders.js';
import { Stopwatch } from './stopwatch.js';

const COPY_BYTES = 1 << 22;

/** For a binding that cannot take shared memory. */
let unshared: Uint8Array | undefined;

/** A buffer that the core has borrowed. It has a `name` once the list that borrows it has been played. */
export interface Loan {
  held: Held;
  readonly bytes: number;
  name?: number;
}

export class Player extends CommandPlayer<GPUBuffer, Shader> {
  private readonly lent: Loan[] = [];
  private readonly recorder: Recorder;

  // While a list is being recorded.
  private reads: Read[] = [];
  private readonly beingRead: Held[] = [];
  private dispatches: Dispatch[] = [];
  private stopwatch: Stopwatch | undefined;
  private label: string | undefined;
  private startsSubmit = false;

  constructor(
    runtime: Runtime,
    core: Pointer,
    private readonly gpu: Gpu,
  ) {
    super(runtime, core, gpu);
    this.recorder = new Recorder(gpu);
  }

  /** Takes over the holding of a buffer that the core has borrowed. */
  lend(loan: Loan): void {
    this.lent.push(loan);
  }

  /** Has the lists still to be played use another buffer for a loan, and hands back the holding of the old one. */
  exchange(loan: Loan, held: Held): Held {
    const old = loan.held;
    loan.held = held;
    if (loan.name) this.buffers.set(loan.name, held);
    return old;
  }

  override forgetAll(): void {
    super.forgetAll();
    this.recorder.forget();
    for (const { held } of this.lent.splice(0)) this.gpu.buffers.letGo(held);
  }

  protected async perform(obeyAll: () => void, alsoRead?: () => Read[]): Promise<void> {
    const reads: Read[] = [];
    const stopwatch = this.laps && new Stopwatch(this.gpu.device, this.laps);
    Object.assign(this, { reads, stopwatch });
    try {
      const done = this.gpu.perform(reads, () => this.record(obeyAll, alsoRead));
      const { isCut } = this;
      this.recorder.recordAhead();
      await done;
      if (isCut && !reads.length) await this.gpu.finish();
    } catch (error) {
      this.recorder.forget();
      throw error;
    } finally {
      stopwatch?.destroy();
    }
  }

  protected obey(command: number, words: Uint32Array, at: number, end: number): void {
    const name = words[at + 1] as number;
    const address = words[at + 2] as number;
    const bytes = words[at + 3] as number;
    switch (command) {
      case DISPATCH:
        this.dispatch(words, at, end);
        break;
      case BORROW: {
        const loan = this.lent.shift() as Loan;
        loan.name = name;
        this.buffers.set(name, loan.held);
        break;
      }
      case WRITE:
        this.write(this.buffer(name).buffer, address, bytes);
        break;
      case READ: {
        // Reads are made at the end, so the buffer must not be reused before then.
        const { buffer } = this.buffer(name);
        this.beingRead.push(this.gpu.buffers.share(buffer) as Held);
        this.reads.push({ buffer, bytes, take: (data) => this.runtime.heap.bytes.set(data, address) });
        break;
      }
      case SUBMIT:
        this.startsSubmit = true;
        break;
      case LABEL:
        this.label = this.runtime.string(name);
    }
  }

  /** What has been recorded may use the buffers that are free by now, so it must go first. */
  protected override trim(): void {
    if (this.dispatches.length) this.gpu.device.queue.submit(this.takeWork());
    this.gpu.destroyFree();
  }

  private record(obeyAll: () => void, alsoRead?: () => Read[]): GPUCommandBuffer[] {
    try {
      obeyAll();
      const work = this.takeWork();
      this.reads.push(...(alsoRead?.() ?? []));
      return this.stopwatch ? [...work, this.stopwatch.resolve(this.reads)] : work;
    } finally {
      for (const held of this.beingRead.splice(0)) this.gpu.buffers.letGo(held);
      this.dispatches = [];
      this.reads = [];
      this.label = undefined;
      this.startsSubmit = false;
    }
  }

  /** Submits what has been recorded, but for the last command buffer, which it returns. */
  private takeWork(): GPUCommandBuffer[] {
    const { dispatches } = this;
    if (!dispatches.length) return [];
    this.dispatches = [];
    return this.recorder.record(dispatches, this.stopwatch);
  }

  private dispatch(words: Uint32Array, at: number, end: number): void {
    const shader = this.shader(words[at + 1] as number);
    const buffers: Held[] = [];
    for (let i = at + 5; i < end; i++) buffers.push(this.buffer(words[i] as number));
    this.dispatches.push({
      pipeline: shader.pipeline,
      bindings: shader.bindGroup(buffers),
      offset: shader.parameterBytes ? words[at + 4] : undefined,
      x: words[at + 2] as number,
      y: words[at + 3] as number,
      label: this.label,
      startsSubmit: this.startsSubmit,
    });
    this.startsSubmit = false;
    this.label = undefined;
  }

  /** A write takes effect before the next submit, so what has been recorded must go first. */
  private write(buffer: GPUBuffer, address: Pointer, bytes: number): void {
    const { queue } = this.gpu.device;
    if (this.dispatches.length) queue.submit(this.takeWork());

    const data = this.runtime.heap.bytes.subarray(address, address + bytes);
    if (!node) return void this.gpu.write(buffer, data);
    if (data.buffer instanceof ArrayBuffer) return void queue.writeBuffer(buffer, 0, data);
    unshared ??= new Uint8Array(COPY_BYTES);
    for (let offset = 0; offset < bytes; offset += COPY_BYTES) {
      const piece = data.subarray(offset, offset + COPY_BYTES);
      unshared.set(piece);
      queue.writeBuffer(buffer, offset, unshared, 0, piece.length);
    }
  }
}
