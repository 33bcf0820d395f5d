// Streams a model's files into a `dn_loader` through a small window, so that no large file is ever held whole.
import type { Gpu } from '../gpu/device.js';
import { WeightStore } from '../gpu/weights.js';
import type { Pointer } from '../wasm/abi.js';
import type { Language } from '../wasm/builds.js';
import { type Lease, leaseOwnMemory, leasePooledMemory } from '../wasm/memories.js';
import type { Runtime } from '../wasm/runtime.js';

/** A model with more than this gets a memory of its own. */
const LARGE_BYTES = 16 << 20;
/** For WebGPU, a model with more than this goes straight there. A smaller one may be repacked, and serves the CPU too. */
const STREAMED_BYTES = 512 << 20;
/** Small enough to stay in the cache between the copy in and the copy out. */
const WINDOW_BYTES = 1 << 18;
const WORD_BYTES = 8;
const END_OF_FILE = Symbol();

/** A `dn_loader`, in the memory that it has been given. */
class CoreLoader {
  private loader: Pointer = 0;
  private window: Pointer = 0;
  /** Set once the weights go to a GPU. */
  store: WeightStore | undefined;

  constructor(readonly lease: Lease) {
    const { runtime } = lease;
    try {
      this.window = runtime.allocate(WINDOW_BYTES + WORD_BYTES);
      this.loader = runtime.take(runtime.c.dn_loader_create(runtime.engine, runtime.result, runtime.error));
    } catch (error) {
      this.release();
      throw error;
    }
  }

  streamTo(gpu: Gpu): void {
    const { runtime } = this.lease;
    this.store ??= new WeightStore(runtime, gpu);
    runtime.c.dn_wasm_stream_to_store(this.loader, this.store.id);
  }

  write(chunk: Uint8Array): void {
    const { runtime } = this.lease;
    // Into shared memory, browsers copy byte by byte unless both sides are aligned alike.
    const address = this.window + (chunk.byteOffset % WORD_BYTES);
    for (let offset = 0; offset < chunk.length; offset += WINDOW_BYTES) {
      const piece = chunk.subarray(offset, offset + WINDOW_BYTES);
      runtime.heap.bytes.set(piece, address);
      runtime.check(runtime.c.dn_loader_write(this.loader, address, piece.length, runtime.error));
    }
  }

  /** The next file's path, or else a `dn_model`. */
  endFile(takesAnyOperator: boolean): string | Pointer {
    const { runtime } = this.lease;
    const { c, result, error } = runtime;
    if (takesAnyOperator) c.dn_loader_take_any_operator(this.loader);
    const nextFile = runtime.take(c.dn_loader_end_file(this.loader, result, result + 4, error));
    return nextFile ? runtime.string(nextFile) : runtime.word(result + 4);
  }

  release(): void {
    const { c } = this.lease.runtime;
    c.free(this.window);
    c.dn_loader_release(this.loader);
    this.store?.release();
    this.lease.release();
  }
}

/**
 * A model's size may show only as it arrives: a stream has no length, and external data is named last. So a load
 * starts in the pooled memory unless it is known to be large, and keeps a journal from which it can move out.
 */
export class WasmLoader<Model> {
  private core: CoreLoader | undefined;
  /** Undefined once the model has its own memory. */
  private journal: (Uint8Array | typeof END_OF_FILE)[] | undefined = [];
  private written = 0;

  constructor(
    private readonly language: Language,
    private readonly wrap: (runtime: Runtime, model: Pointer, release: () => Promise<void>, onlyOn?: Gpu) => Model,
    private readonly gpu?: Gpu,
    private readonly takesAnyOperator = false,
  ) {}

  async expect(bytes: number): Promise<void> {
    await this.loaderFor(bytes);
  }

  async write(chunk: Uint8Array): Promise<void> {
    const core = await this.loaderFor(chunk.length);
    core.write(chunk);
    this.journal?.push(new Uint8Array(chunk));
    this.written += chunk.length;
    await core.store?.keepUp(false);
  }

  async endFile(): Promise<string | Model> {
    const core = await this.loaderFor(0);
    await core.store?.keepUp(true);
    const next = core.endFile(this.takesAnyOperator);
    this.journal?.push(END_OF_FILE);
    if (typeof next === 'string') return next;
    const lease = core.lease.retain();
    const store = core.store?.retain();
    if (store) store.model = next;
    const release = async (): Promise<void> => {
      store?.release();
      lease.runtime.c.dn_model_release(next);
      lease.release();
    };
    return this.wrap(lease.runtime, next, release, store?.gpu);
  }

  async release(): Promise<void> {
    this.core?.release();
    this.core = this.journal = undefined;
  }

  private async loaderFor(moreBytes: number): Promise<CoreLoader> {
    const bytes = this.written + moreBytes;
    const core = await this.loaderHolding(bytes);
    // It downloads beside the model. The session links it again, and reports any failure.
    if (this.gpu && !this.written) core.lease.runtime.link('webgpu').catch(() => {});
    if (this.gpu && bytes > STREAMED_BYTES) core.streamTo(this.gpu);
    return core;
  }

  private async loaderHolding(bytes: number): Promise<CoreLoader> {
    const { journal } = this;
    if (!journal || bytes <= LARGE_BYTES) {
      this.core ??= new CoreLoader(await leasePooledMemory(this.language));
      return this.core;
    }
    await this.release();
    const core = new CoreLoader(await leaseOwnMemory(this.language, bytes));
    this.core = core;
    for (const step of journal) {
      if (step === END_OF_FILE) core.endFile(this.takesAnyOperator);
      else core.write(step);
    }
    return core;
  }
}
