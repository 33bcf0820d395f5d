// What all the sessions on one GPUDevice share.
import { failure } from '../base/platform.js';
import type { GpuLimits } from '../wasm/abi.js';
import { BufferPool, type Held, type Read, USAGE } from './buffers.js';
import { Poller } from './polling.js';
import { Receipts } from './receipts.js';
import { Shader, ShaderCache } from './shaders.js';
import { guessTuning, offeredOptions, Tuner } from './tuning.js';

/** The core counts a buffer's bytes in 31 bits. */
const MAX_BINDING_BYTES = 1 << 30;
const [MAP_READ, MAP_WRITE] = [1, 2];
/** In Chromium, a write of 3 MB takes half the time through a buffer that is already mapped. */
const [FEWEST_MAPPED_BYTES, MOST_MAPPED_BYTES] = [1 << 18, 1 << 24];

export const wholeWords = (bytes: number): number => 4 * Math.ceil(bytes / 4);

export class Gpu {
  readonly bindingBytes: number;
  /** With the guessed tuning. */
  readonly limits: GpuLimits;
  readonly offeredOptions: number;
  readonly tuner: Tuner;
  readonly buffers: BufferPool;
  readonly shaders: ShaderCache<Shader>;
  /** Why the device is gone, if it is. */
  lost: Error | undefined;

  private readonly staging: BufferPool;
  /** Its free buffers are mapped. */
  private readonly uploads: BufferPool;
  private readonly poller: Poller;
  private bytesUploading = 0;
  private sessionCount = 0;
  private presentReceipts: Receipts | undefined;
  /** Rejects each wait for the device that has not ended. */
  private readonly waiting = new Set<(error: Error) => void>();

  constructor(
    readonly device: GPUDevice,
    language: WGSLLanguageFeatures | undefined,
  ) {
    const { maxBufferSize, maxStorageBufferBindingSize, maxStorageBuffersPerShaderStage } = device.limits;
    const { storage, uniform, copySource, copyTarget, mapRead, mapWrite } = USAGE;
    this.bindingBytes = Math.min(maxBufferSize, maxStorageBufferBindingSize, MAX_BINDING_BYTES) & ~15;
    const groupThreads = Math.min(
      device.limits.maxComputeInvocationsPerWorkgroup,
      device.limits.maxComputeWorkgroupSizeX,
    );
    this.limits = [this.bindingBytes, maxStorageBuffersPerShaderStage, ...guessTuning(device), groupThreads];
    this.offeredOptions = offeredOptions(device, language);
    const isSoftware = device.adapterInfo?.isFallbackAdapter;
    this.tuner = new Tuner(`${this.renderer} ${this.offeredOptions}`, isSoftware, () => this.sessionCount > 0);
    this.poller = new Poller(device);
    const pool = (usage: number, mappedAtCreation = false) =>
      new BufferPool((size) => device.createBuffer({ size, usage, mappedAtCreation }), this.bindingBytes);
    this.buffers = pool(storage | uniform | copySource | copyTarget);
    this.staging = pool(mapRead | copyTarget);
    this.uploads = pool(mapWrite | copySource, true);
    this.shaders = new ShaderCache((...shader) => this.unlessLost(Shader.compile(device, ...shader)));
    device.lost.then(({ message }) => {
      this.lost = new Error(`the GPU device was lost${message && `: ${message}`}`);
      for (const reject of this.waiting) reject(this.lost);
    });
  }

  /** For the command buffers of the `perform` in progress. */
  get receipts(): Receipts {
    this.presentReceipts ??= new Receipts(this.device);
    return this.presentReceipts;
  }

  get canTime(): boolean {
    return this.device.features.has('timestamp-query');
  }

  /** The adapter in words. */
  get renderer(): string {
    const { vendor, architecture, description, isFallbackAdapter } = this.device.adapterInfo ?? {};
    return [vendor, architecture, description, isFallbackAdapter && '(software)'].filter(Boolean).join(' ');
  }

  /** The size of all the buffers, in use or free. */
  get bytes(): number {
    return this.buffers.bytes + this.staging.bytes + this.uploads.bytes;
  }

  addSession(): void {
    this.sessionCount++;
  }

  removeSession(): void {
    this.sessionCount--;
    this.destroyFree();
  }

  /** For a buffer that may outlive the sessions. */
  letGo(held: Held): void {
    this.buffers.letGo(held);
    if (!this.sessionCount) this.destroyFree();
  }

  /**
   * Calls `record`, which adds to the reads and returns the work to do first, then submits and reads back.
   * It rejects if the device refused any of that.
   */
  async perform(reads: Read[], record?: () => GPUCommandBuffer[]): Promise<void> {
    const { device } = this;
    if (this.lost) throw this.lost;
    const waits: Promise<unknown>[] = [];
    this.presentReceipts?.restart();
    device.pushErrorScope('out-of-memory');
    device.pushErrorScope('validation');
    try {
      waits.push(...this.submit(record?.() ?? [], reads));
    } catch (error) {
      waits.push(Promise.reject(error));
    }
    const [validation, memory] = [device.popErrorScope(), device.popErrorScope()];
    const distrust = [this.buffers.endPlay(), this.staging.endPlay(), this.uploads.endPlay()];

    // After the microtask in which the browser sends the commands.
    if (reads.length) queueMicrotask(() => reads.forEach((read) => void read.getReady?.()));

    // The first says most: a failed allocation also makes later commands invalid, and reads fail.
    const settled = this.unlessLost(Promise.allSettled([memory, validation, ...waits]));
    const outcomes = await (reads.length ? this.poller.during(settled) : settled);
    const cause = outcomes
      .map((outcome) => (outcome.status === 'rejected' ? outcome.reason : outcome.value))
      .find(Boolean);
    if (!this.sessionCount) this.destroyFree();
    if (!cause && !this.lost) return;
    for (const mark of distrust) mark();
    this.dropReceipts();
    // Firefox fails the reads of a destroyed device at once, and tells of the loss only when its work is done.
    await this.finish().catch(() => {});
    await this.hearOfLoss();
    throw this.lost ?? failure('the GPU failed', cause);
  }

  /** During a `perform`: as `writeBuffer`. */
  write(target: GPUBuffer, data: Uint8Array): void {
    const { device, uploads, receipts } = this;
    const isWorthMapping = data.length >= FEWEST_MAPPED_BYTES && this.bytesUploading + data.length <= MOST_MAPPED_BYTES;
    if (!isWorthMapping) return void device.queue.writeBuffer(target, 0, data);
    const held = uploads.take(data.length);
    new Uint8Array(held.buffer.getMappedRange()).set(data);
    held.buffer.unmap();
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(held.buffer, 0, target, 0, data.length);
    receipts.sign(encoder, receipts.count);
    receipts.expect(1);
    device.queue.submit([encoder.finish()]);
    this.bytesUploading += held.size;
    const giveBack = (): void => {
      this.bytesUploading -= held.size;
      uploads.letGo(held);
      if (!this.sessionCount || held.buffer.mapState !== 'mapped') uploads.destroyFree();
    };
    held.buffer.mapAsync(MAP_WRITE).then(giveBack, giveBack);
  }

  /** Waits for all that has been submitted. */
  finish(): Promise<unknown> {
    return this.poller.during(this.unlessLost(this.device.queue.onSubmittedWorkDone()));
  }

  /** Brings `lost` up to date. The news takes a trip to the GPU and back. */
  async hearOfLoss(): Promise<void> {
    this.device.pushErrorScope('validation');
    await this.unlessLost(this.device.popErrorScope()).catch(() => {});
  }

  destroyFree(): void {
    this.buffers.destroyFree();
    this.staging.destroyFree();
    this.uploads.destroyFree();
    if (!this.sessionCount) this.dropReceipts();
  }

  private dropReceipts(): void {
    this.presentReceipts?.destroy();
    this.presentReceipts = undefined;
  }

  /** A lost device should settle its promises itself, but nothing relies on that. A race with `lost` would leak. */
  private unlessLost<T>(wait: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.lost) reject(this.lost);
      this.waiting.add(reject);
      wait.finally(() => this.waiting.delete(reject)).then(resolve, reject);
    });
  }

  /** The reads share one mapping, as far as one buffer goes. */
  private submit(work: GPUCommandBuffer[], reads: readonly Read[]): Promise<void>[] {
    if (!reads.length) {
      if (work.length) this.device.queue.submit(work);
      return [];
    }
    const encoder = this.device.createCommandEncoder();
    const batches: { parts: [Read, number][]; bytes: number }[] = [];
    for (const read of [this.receipts.collect(encoder), ...reads]) {
      const size = wholeWords(read.bytes);
      if ((batches.at(-1)?.bytes ?? Infinity) + size > this.bindingBytes) batches.push({ parts: [], bytes: 0 });
      const batch = batches.at(-1) as (typeof batches)[number];
      batch.parts.push([read, batch.bytes]);
      batch.bytes += size;
    }
    const mappings = batches.map(({ parts, bytes }) => {
      const held = this.staging.take(bytes);
      for (const [read, at] of parts)
        encoder.copyBufferToBuffer(read.buffer, read.offset ?? 0, held.buffer, at, wholeWords(read.bytes));
      return () => this.map(held, bytes, parts);
    });
    this.device.queue.submit([...work, encoder.finish()]);
    return mappings.map((map) => map());
  }

  private async map(held: Held, bytes: number, parts: readonly [Read, number][]): Promise<void> {
    try {
      await held.buffer.mapAsync(MAP_READ, 0, bytes);
      const mapped = held.buffer.getMappedRange(0, bytes);
      for (const [read, at] of parts) read.take(new Uint8Array(mapped, at, read.bytes));
    } finally {
      if (held.buffer.mapState === 'mapped') held.buffer.unmap();
      this.staging.letGo(held);
    }
  }
}
