// The engine with src/compile in it, which only this command loads.
import { open, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Tensor } from 'onnxruntime-common';
import type { BackendName } from '../base/backends.js';
import { failure } from '../base/platform.js';
import { type Placement, toPlacements, toRecords } from '../base/profile.js';
import type { Gpu } from '../gpu/device.js';
import { type Chunks, diskChunks } from '../load/chunks.js';
import type { Feeds } from '../site/samples.js';
import type { Exports, Pointer } from '../wasm/abi.js';
import { readPorts } from '../wasm/ports.js';
import { createPlainMemory } from '../wasm/reserving.js';
import { Runtime } from '../wasm/runtime.js';
import { declareTensor, writeTensor } from '../wasm/tensors.js';
import { readValue } from '../wasm/values.js';

/** In the order of `dn_weight_format`. */
export const WEIGHT_FORMATS = ['float32', 'float16', 'int8', 'int4'] as const;
export type WeightFormat = (typeof WEIGHT_FORMATS)[number];

/** Small enough to repeat cheaply after a dropped connection. One tensor's file may have three times this. */
const SHARD_BYTES = 8 << 20;

/** What every device of each kind has. */
const GPU_LIMITS: Record<string, Gpu['limits']> = {
  webgpu: [128 << 20, 8, 0, 1, 256],
  webgl: [64 << 20, 16, 0, 0, 256],
};

/** src/compile/compiler.h and fields.h. A failure is left in the runtime's error. */
interface CompilerExports extends Exports {
  dn_compiler_create(model: Pointer, error: Pointer): Pointer;
  dn_fix_shape(compiler: Pointer, input: number, rank: number, dims: Pointer): void;
  dn_trace(compiler: Pointer, inputs: Pointer): void;
  dn_describe_nodes(compiler: Pointer): Pointer;
  dn_plan_for(compiler: Pointer, session: Pointer, inputs: Pointer): Pointer;
  dn_accepts(compiler: Pointer, inputs: Pointer): number;
  dn_describe_halos(compiler: Pointer, inputs: Pointer): Pointer;
  dn_arrange(compiler: Pointer, format: number, shardBytes: number): number;
  dn_write_shard(compiler: Pointer, shard: number): Pointer;
  dn_write_graph(compiler: Pointer, shardNames: Pointer): Pointer;
  dn_read_tensor_file(file: Pointer, error: Pointer): Pointer;
  dn_write_tensor_file(name: Pointer, tensor: Pointer, error: Pointer): Pointer;
}

export interface Node {
  name: string;
  operator: string;
  /** As "float32 [1,10]". None for a node that the sample inputs did not reach. */
  results: string[];
}

/** The working memory of a run, and its tiles if it has any. `work` is their arithmetic over the whole run's. */
export interface MemoryUse {
  peakBytes: number;
  tiled?: { peakBytes: number; tiles: number; stages: number; work: number };
}

/** The process ends soon after, so only large things are freed. */
class Core {
  readonly c: CompilerExports;

  constructor(readonly runtime: Runtime) {
    this.c = runtime.c as CompilerExports;
  }

  static async start(): Promise<Core> {
    const module = await WebAssembly.compile(await readFile(new URL('compiler.wasm', import.meta.url)));
    return new Core(await Runtime.create({ build: 'simd', module, memory: createPlainMemory(), workers: [] }));
  }

  checked<T>(result: T): T {
    this.runtime.check(this.runtime.word(this.runtime.error));
    return result;
  }

  copyIn(array: Uint8Array | Uint32Array): Pointer {
    const address = this.runtime.allocate(array.byteLength + 1);
    this.runtime.heap.bytes.set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength), address);
    return address;
  }

  text(text: string): Pointer {
    return this.copyIn(Buffer.from(`${text}\0`));
  }

  take(tensor: Pointer): Tensor {
    const copy = readValue(this.runtime, this.checked(tensor));
    this.c.dn_tensor_release(tensor);
    return copy;
  }

  takeFile(tensor: Pointer): Uint8Array {
    return this.take(tensor).data as Uint8Array;
  }
}

export async function readTensorProto(data: Uint8Array): Promise<Tensor> {
  const core = await Core.start();
  const file = writeTensor(core.runtime, { type: 'uint8', dims: [data.length], data } as unknown as Tensor);
  return core.take(core.c.dn_read_tensor_file(file, core.runtime.error));
}

export async function writeTensorProto(name: string, tensor: Tensor): Promise<Uint8Array> {
  const core = await Core.start();
  const { runtime, c } = core;
  return core.takeFile(c.dn_write_tensor_file(core.text(name), writeTensor(runtime, tensor), runtime.error));
}

/** Reads one of a model's files. The .onnx file has the name ''. */
type ModelFiles = (name: string) => Chunks;

export const filesAt =
  (path: string): ModelFiles =>
  (name) =>
    diskChunks(open(name ? join(dirname(path), name) : path));

async function load(core: Core, files: ModelFiles): Promise<[model: Pointer, bytes: number]> {
  const { runtime, c } = core;
  const { result, error } = runtime;
  const loader = runtime.take(c.dn_loader_create(runtime.engine, result, error));
  for (let name = '', bytes = 0; ; ) {
    for await (const chunk of files(name)) {
      const copy = core.copyIn(chunk);
      runtime.check(c.dn_loader_write(loader, copy, chunk.length, error));
      c.free(copy);
      bytes += chunk.length;
    }
    const next = runtime.take(c.dn_loader_end_file(loader, result, result + 4, error));
    if (!next) return [runtime.word(result + 4), bytes];
    name = runtime.string(next);
  }
}

export class Compiler {
  private readonly compiler: Pointer;
  private readonly inputNames: string[];
  private feeds: Feeds = {};
  private tensors: Pointer[] = [];
  private inputs: Pointer = 0;

  private constructor(
    private readonly core: Core,
    private readonly model: Pointer,
    /** Of the model's file and its external data. */
    readonly bytes: number,
  ) {
    const { runtime, c } = core;
    this.compiler = core.checked(c.dn_compiler_create(model, runtime.error));
    this.inputNames = readPorts(runtime, (index) => c.dn_model_input(model, index)).map(({ name }) => name);
  }

  static async open(files: ModelFiles): Promise<Compiler> {
    const core = await Core.start();
    return new Compiler(core, ...(await load(core, files)));
  }

  /** Gives inputs these shapes, with -1 for a free size. */
  fix(shapes: ReadonlyMap<string, number[]>): void {
    const { core } = this;
    for (const [name, dims] of shapes) {
      const sizes = core.copyIn(new Uint8Array(BigInt64Array.from(dims, BigInt).buffer));
      core.checked(core.c.dn_fix_shape(this.compiler, this.inputNames.indexOf(name), dims.length, sizes));
    }
  }

  /** Goes through a run, as `dn_dry_run` does, so a feed may have no data. What follows is about this run. */
  trace(feeds: Feeds): void {
    const { core } = this;
    const write = (feed?: Tensor): Pointer =>
      feed ? (feed.data ? writeTensor : declareTensor)(core.runtime, feed) : 0;
    this.feeds = feeds;
    this.tensors = this.inputNames.map((name) => write(feeds[name]));
    this.inputs = core.copyIn(Uint32Array.from(this.tensors));
    core.checked(core.c.dn_trace(this.compiler, this.inputs));
  }

  /** Whether the model would take the feeds at other shapes. */
  accepts(shapes: Readonly<Record<string, readonly number[]>>): boolean {
    const { core } = this;
    const tensors = this.inputNames.map((name, index) => {
      const [feed, dims] = [this.feeds[name], shapes[name]];
      const isSame = !feed || String(dims) === String(feed.dims);
      return isSame
        ? (this.tensors[index] as Pointer)
        : declareTensor(core.runtime, { type: feed.type, dims } as Tensor);
    });
    return !!core.c.dn_accepts(this.compiler, core.copyIn(Uint32Array.from(tensors)));
  }

  /** For each axis of each input, what a tile needs on either side; or null, where it cannot be cut. */
  halos(): Record<string, (number | null)[]> {
    const text = this.core.runtime.string(this.core.c.dn_describe_halos(this.compiler, this.inputs));
    const parse = (list: string) => (JSON.parse(list) as number[]).map((halo) => (halo < 0 ? null : halo));
    return Object.fromEntries(toRecords(text).map(([name, list = '']) => [name, parse(list)]));
  }

  nodes(): Node[] {
    const { core } = this;
    const text = core.runtime.string(core.checked(core.c.dn_describe_nodes(this.compiler)));
    return toRecords(text).map(([name = '', operator = '', ...results]) => ({ name, operator, results }));
  }

  /** The kernels that a back end would run, at the least limits that it can have. `js` has those of `wasm`. */
  plan(backend: BackendName, memoryLimit = 0): { placements: Placement[]; memory: MemoryUse } {
    const { core } = this;
    const { runtime, c } = core;
    const { result, error } = runtime;
    let placements: Placement[] = [];
    runtime.listener = (text) => {
      placements = toPlacements(text);
    };
    const session = runtime.take(c.dn_wasm_session_create(this.model, 0, 0, memoryLimit, result, error));
    try {
      const limits = GPU_LIMITS[backend];
      const [webgl, webgpu] = backend === 'webgl' ? [c.dn_wasm_webgl(), 0] : [0, c.dn_wasm_webgpu()];
      if (limits) runtime.check(c.dn_wasm_use_gpu(session, ...limits, webgl, webgpu, result, error));
      const figures = runtime.string(core.checked(c.dn_plan_for(this.compiler, session, this.inputs)));
      const [wholeBytes, peakBytes, tiles, stages, percent] = JSON.parse(figures);
      runtime.check(c.dn_wasm_tell_placement(session, error));
      const tiled = tiles ? { tiled: { peakBytes, tiles, stages, work: percent / 100 } } : {};
      return { placements, memory: { peakBytes: wholeBytes, ...tiled } };
    } catch (cause) {
      throw failure(`the model cannot run on ${backend}`, cause);
    } finally {
      c.dn_session_release(session);
    }
  }

  /** Gives the .onnx file. `keep` takes each shard of its external data, and names it with the stem first. */
  write(format: WeightFormat, keep: (stem: string, shard: Uint8Array) => string): Uint8Array {
    const { core, compiler } = this;
    const length = core.checked(core.c.dn_arrange(compiler, WEIGHT_FORMATS.indexOf(format), SHARD_BYTES));
    // Files are read in the order of their names, which must be that of a split tensor's parts.
    const stemOf = (shard: number): string => `weights-${String(shard).padStart(3, '0')}`;
    const names = Uint32Array.from({ length }, (_, i) =>
      core.text(keep(stemOf(i), core.takeFile(core.c.dn_write_shard(compiler, i)))),
    );
    return core.takeFile(core.c.dn_write_graph(compiler, core.copyIn(names)));
  }
}
