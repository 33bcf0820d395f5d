// A runtime is one WebAssembly memory, with an instance of the module and a `dn_engine` in it.
import { compileAsset } from '../base/assets.js';
import type { Thread } from '../base/threads.js';
import { ERROR, type Exports, imports, MAX_RANK, type Pointer, type Status, stringAt, type WeightSink } from './abi.js';
import type { Build, PlainModule } from './builds.js';
import { readSizes, type SideModule, type SideName, sideImports } from './side-module.js';
import { stopAtFirstTrap, type Wrap, wrapExports } from './traps.js';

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
  /** Scratch space for one call: a `dn_error`, a shape, and three words of results. */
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

  c: Exports;

  private views: Heap | undefined;
  private readonly wraps: Wrap[] = [];
  private readonly linked = new Set<SideName>();
  /** Side modules are linked one at a time, so that every thread gives them the same places in its table. */
  private lastLink: Promise<void> = Promise.resolve();

  private constructor(
    readonly id: number,
    readonly build: Build,
    readonly workers: readonly Thread[],
    readonly memory: WebAssembly.Memory,
    private readonly core: WebAssembly.Exports,
    /** By their ids. */
    readonly weightStores: Map<number, WeightSink>,
  ) {
    this.c = core as unknown as Exports;
    if (workers.length) this.wrap(stopAtFirstTrap((error) => this.lose(error)));
    this.c._initialize();
    this.error = this.allocate(ERROR.size);
    this.shape = this.allocate(8 * MAX_RANK);
    this.result = this.allocate(12);
    this.engine = this.take(this.c.dn_wasm_engine_create(workers.length + 1, this.result, this.error));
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
    runtime = new Runtime(id, build, workers, memory, exports, weightStores);
    if (!isPlain) runtime.attachWorkers(module);
    return runtime;
  }

  /** Puts a function around each later call into the core. */
  wrap(wrap: Wrap): void {
    this.wraps.push(wrap);
    this.c = wrapExports(this.c, wrap);
  }

  /** Adds a side module's functions to `c`, once. After a failure, such as a download's, the next call tries again. */
  link(name: SideName): Promise<void> {
    const linked = this.lastLink.then(async () => {
      // Plain JavaScript has them all built in.
      if (this.build === 'js' || this.linked.has(name)) return;
      await this.instantiate(await compileAsset(`dunlin-${name}${this.workers.length ? '-threads' : ''}.wasm`));
      this.linked.add(name);
    });
    this.lastLink = linked.catch(() => undefined);
    return linked;
  }

  /** Only this thread fills in the module's data. */
  private async instantiate(module: WebAssembly.Module): Promise<void> {
    const { memorySize, tableSize } = readSizes(module);
    const memoryBase = this.allocate(memorySize);
    this.heap.bytes.fill(0, memoryBase, memoryBase + memorySize);
    const side: SideModule = {
      module,
      memoryBase,
      tableBase: (this.core.__indirect_function_table as WebAssembly.Table).length,
      tableSize,
    };
    const { exports } = await WebAssembly.instantiate(module, sideImports(side, this.core, this.memory));
    (exports.__wasm_apply_data_relocs as () => void)();
    this.c = { ...this.wraps.reduce(wrapExports, exports), ...this.c };
    for (const worker of this.workers) worker.post({ id: this.id, side });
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
    Object.assign(this, { memory: undefined, c: undefined, core: undefined, views: undefined, onClose: undefined });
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
