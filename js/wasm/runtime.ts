// A runtime is one WebAssembly memory, with an instance of the module and a `dn_engine` in it.
import { env } from '../env.js';
import { type Depot, ERROR, type Exports, imports, MAX_RANK, type Pointer, type Status, stringAt } from './abi.js';
import { type Build, chooseBuild, type Language, loadBuild, type PlainModule } from './builds.js';
import { type PoolWorker, startWorkers, wantedThreads } from './pool.js';

/** As in cmake/wasm.cmake. */
const INITIAL_PAGES = 32;
const STACK_BYTES = 1 << 20;
const MAX_PAGES = 65536;
const PAGE_BYTES = 1 << 16;

/** What all runtimes share. */
export interface Host {
  build: Build;
  module: WebAssembly.Module | PlainModule;
  workers: PoolWorker[];
}

interface Heap {
  buffer: ArrayBuffer;
  bytes: Uint8Array;
  words: Uint32Array;
}

export async function startHost(language: Language): Promise<Host> {
  if (language === 'js') return { build: 'js', workers: [], module: await loadBuild('js') };
  const extraThreads = chooseBuild(true) === 'scalar' ? 0 : wantedThreads() - 1;
  const hopedFor = chooseBuild(extraThreads > 0);
  const starting = startWorkers(extraThreads);
  const [module, workers] = await Promise.all([loadBuild(hopedFor), starting]).catch(async (error) => {
    for (const worker of await starting.catch(() => [])) worker.end();
    throw error;
  });
  const build = chooseBuild(workers.length > 0);
  env.wasm.numThreads = workers.length + 1;
  return { build, workers, module: build === hopedFor ? module : await loadBuild(build) };
}

/** A shared memory reserves its maximum at once, and phones refuse 4 GiB. */
function createMemory(shared: boolean, maximum = MAX_PAGES): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared });
  } catch (error) {
    if (maximum <= MAX_PAGES / 16) throw error;
    return createMemory(shared, maximum / 2);
  }
}

/** The JavaScript build replaces the buffer as it grows, as WebAssembly does. */
const plainMemory = () => ({ buffer: new ArrayBuffer(INITIAL_PAGES * PAGE_BYTES) }) as WebAssembly.Memory;

let runtimeCount = 0;

export class Runtime {
  readonly engine: Pointer;
  /** Scratch space for one call: a `dn_error`, a shape, and two result pointers. */
  readonly error: Pointer;
  readonly shape: Pointer;
  readonly result: Pointer;

  /** Hears the texts that the core has for the host during a call. */
  listener: ((text: string) => void) | undefined;

  onClose: (() => void) | undefined;

  private views: Heap | undefined;

  private constructor(
    readonly id: number,
    readonly host: Host,
    readonly memory: WebAssembly.Memory,
    readonly c: Exports,
    /** By their ids. */
    readonly depots: Map<number, Depot>,
  ) {
    c._initialize();
    this.error = this.allocate(ERROR.size);
    this.shape = this.allocate(8 * MAX_RANK);
    this.result = this.allocate(8);
    this.engine = this.take(c.dn_wasm_engine_create(host.workers.length + 1, this.result, this.error));
  }

  static async create(host: Host): Promise<Runtime> {
    const { module, workers } = host;
    const id = runtimeCount++;
    const isPlain = typeof module === 'function';
    const memory = isPlain ? plainMemory() : createMemory(workers.length > 0);
    const wake = (worker: number): void => workers[worker - 1]?.post(id);
    const tell = (text: Pointer): void => runtime.listener?.(runtime.string(text));
    const depots = new Map<number, Depot>();
    const given = imports(memory, wake, tell, depots);
    const exports = isPlain ? module(given) : (await WebAssembly.instantiate(module, given)).exports;
    const runtime: Runtime = new Runtime(id, host, memory, exports as unknown as Exports, depots);
    // Nothing waits for a worker to take this in, since it may be busy for as long as another run lasts.
    workers.forEach((worker, index) => {
      const stackTop = runtime.allocate(STACK_BYTES) + STACK_BYTES;
      worker.post({ id, module, memory, engine: runtime.engine, worker: index + 1, stackTop });
    });
    return runtime;
  }

  /** Lets go of the memory, here and in the workers, although released sessions may still refer to this. */
  close(): void {
    this.onClose?.();
    for (const worker of this.host.workers) worker.post({ id: this.id });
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
