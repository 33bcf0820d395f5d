// A runtime is one WebAssembly memory, with an instance of the module and a `dn_engine` in it.
import type { Thread } from '../base/threads.js';
import { ERROR, type Exports, imports, MAX_RANK, type Pointer, type Status, stringAt, type WeightSink } from './abi.js';
import type { Build, PlainModule } from './builds.js';
import { stopAtFirstTrap } from './traps.js';

/** As in cmake/wasm.cmake. */
const STACK_BYTES = 1 << 20;

interface Parts {
  build: Build;
  module: WebAssembly.Module | PlainModule;
  memory: WebAssembly.Memory;
  /** None, unless the build has threads and the memory is shared. */
  workers: readonly Thread[];
}

/** What a worker is sent, so that it can serve a runtime. */
export interface Attachment {
  id: number;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  engine: Pointer;
  /** Counted from 1, since thread 0 is the caller's. */
  worker: number;
  stackTop: Pointer;
}

interface Heap {
  buffer: ArrayBuffer;
  bytes: Uint8Array;
  words: Uint32Array;
}

let runtimeCount = 0;

export class Runtime {
  readonly engine: Pointer;
  /** Scratch space for one call: a `dn_error`, a shape, and two result pointers. */
  readonly error: Pointer;
  readonly shape: Pointer;
  readonly result: Pointer;

  /** Hears the texts that the core has for the host during a call. */
  listener: ((text: string) => void) | undefined;

  /** Hears of a node, its operator, and why it runs on the CPU in the place of a GPU. */
  onFallback: ((texts: string[]) => void) | undefined;

  onClose: (() => void) | undefined;
  /** Hears that the memory is lost: see traps.ts. */
  onLoss: ((error: Error) => void) | undefined;
  isLost = false;

  private views: Heap | undefined;

  private constructor(
    readonly id: number,
    readonly build: Build,
    readonly workers: readonly Thread[],
    readonly memory: WebAssembly.Memory,
    readonly c: Exports,
    /** By their ids. */
    readonly weightStores: Map<number, WeightSink>,
  ) {
    c._initialize();
    this.error = this.allocate(ERROR.size);
    this.shape = this.allocate(8 * MAX_RANK);
    this.result = this.allocate(8);
    this.engine = this.take(c.dn_wasm_engine_create(workers.length + 1, this.result, this.error));
  }

  static async create({ build, module, memory, workers }: Parts): Promise<Runtime> {
    const id = runtimeCount++;
    let runtime: Runtime | undefined;
    const wake = (worker: number): void => workers[worker - 1]?.post(id);
    const tell = (text: Pointer): void => runtime?.listener?.(runtime.string(text));
    const weightStores = new Map<number, WeightSink>();
    const given = imports(memory, wake, tell, weightStores, (...texts) =>
      runtime?.onFallback?.(texts.map((text) => stringAt(new Uint8Array(memory.buffer), text))),
    );
    const isPlain = typeof module === 'function';
    const exports = isPlain ? module(given) : (await WebAssembly.instantiate(module, given)).exports;
    const c = workers.length ? stopAtFirstTrap(exports, (error) => runtime?.lose(error)) : exports;
    runtime = new Runtime(id, build, workers, memory, c as unknown as Exports, weightStores);
    if (!isPlain) runtime.attachWorkers(module);
    return runtime;
  }

  /** Nothing waits for a worker to take this in, since it may be busy for as long as another run lasts. */
  private attachWorkers(module: WebAssembly.Module): void {
    const { id, memory, engine, workers } = this;
    const stacks = workers.length && this.allocate(workers.length * STACK_BYTES);
    workers.forEach((worker, index) => {
      worker.post({
        id,
        module,
        memory,
        engine,
        worker: index + 1,
        stackTop: stacks + (index + 1) * STACK_BYTES,
      } satisfies Attachment);
    });
  }

  private lose(error: Error): void {
    this.isLost = true;
    this.onLoss?.(error);
  }

  /** Lets go of the memory, here and in the workers, although released sessions may still refer to this. */
  close(): void {
    this.onClose?.();
    for (const worker of this.workers) worker.post({ id: this.id });
    Object.assign(this, { memory: undefined, c: undefined, views: undefined, onClose: undefined });
  }

  /** Views of the memory; index `words` with `pointer >>> 2`. A call that allocates may grow it, so ask again. */
  get heap(): Heap {
    const { buffer } = this.memory;
    if (this.views?.buffer !== buffer) {
      this.views = { buffer, bytes: new Uint8Array(buffer), words: new Uint32Array(buffer) };
    }
    return this.views;
  }

  allocate(bytes: number): Pointer {
    const memory = this.c.malloc(bytes) >>> 0;
    if (!memory) throw new Error(`out of memory: cannot allocate ${bytes} bytes`);
    return memory;
  }

  /** Throws the message of a call that failed. */
  check(status: Status): void {
    if (status) throw new Error(this.string(this.error + ERROR.message));
  }

  /** The pointer that a call has left in `result`. */
  take(status: Status): Pointer {
    this.check(status);
    return this.word(this.result);
  }

  word(address: Pointer): number {
    return this.heap.words[address >>> 2] as number;
  }

  string(address: Pointer): string {
    return stringAt(this.heap.bytes, address);
  }

  /** Reads `rank` signed 64-bit sizes. */
  readDims(address: Pointer, rank: number): number[] {
    const { words } = this.heap;
    const dims: number[] = [];
    for (let at = address >>> 2; dims.length < rank; at += 2) {
      dims.push(((words[at + 1] as number) | 0) * 2 ** 32 + (words[at] as number));
    }
    return dims;
  }

  /** Writes at most MAX_RANK sizes into `shape`. */
  writeDims(dims: readonly number[]): void {
    const { words } = this.heap;
    let at = this.shape >>> 2;
    for (const size of dims) {
      words[at++] = size;
      words[at++] = size / 2 ** 32;
    }
  }
}
