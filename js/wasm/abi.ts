// The C API as WebAssembly presents it: include/dunlin.h, and src/wasm/glue.c, which checks these layouts.

/** An address. Functions return those above 2 GiB as negative numbers, so apply `>>> 0` before reading there. */
export type Pointer = number;
/** A `dn_status`: 0 for success. */
export type Status = number;

/** `DN_PENDING`: the run waits for its GPU commands to be played, or for the answer to a call. */
export const PENDING = 7;
/** `DN_PAUSED`: the run is between two tiles or two steps of a Loop, or waits for a part of a stream. */
export const PAUSED = 8;

export const MAX_RANK = 10;
export const ERROR = { message: 4, size: 2048 } as const;
export const REQUEST = { fetches: 0, takesCacheViews: 4, donatesInputs: 5, size: 8 } as const;
export const TRANSFER = { part: 0, whole: 4, start: 8 } as const;
export const PORT = {
  name: 0,
  type: 4,
  rank: 8,
  dims: 12,
  dimNames: 16,
  hasDefault: 20,
  itemType: 24,
  keyType: 28,
} as const;

export interface Exports {
  _initialize(): void;
  malloc(bytes: number): Pointer;
  free(memory: Pointer): void;

  dn_wasm_engine_create(threads: number, engine: Pointer, error: Pointer): Status;
  dn_wasm_bytes_in_use(engine: Pointer): number;
  dn_wasm_take_peak(engine: Pointer): number;

  dn_tensor_create(
    engine: Pointer,
    type: number,
    rank: number,
    dims: Pointer,
    data: Pointer,
    tensor: Pointer,
    error: Pointer,
  ): Status;
  dn_tensor_declare(
    engine: Pointer,
    type: number,
    rank: number,
    dims: Pointer,
    tensor: Pointer,
    error: Pointer,
  ): Status;
  dn_tensor_release(tensor: Pointer): void;
  dn_tensor_type(tensor: Pointer): number;
  dn_tensor_rank(tensor: Pointer): number;
  dn_tensor_dims(tensor: Pointer): Pointer;
  dn_tensor_data(tensor: Pointer): Pointer;
  dn_tensor_string(tensor: Pointer, index: number): Pointer;

  dn_loader_create(engine: Pointer, loader: Pointer, error: Pointer): Status;
  dn_loader_write(loader: Pointer, bytes: Pointer, size: number, error: Pointer): Status;
  dn_loader_end_file(loader: Pointer, nextFile: Pointer, model: Pointer, error: Pointer): Status;
  dn_loader_release(loader: Pointer): void;
  dn_loader_take_any_operator(loader: Pointer): void;

  dn_model_input(model: Pointer, index: number): Pointer;
  dn_model_output(model: Pointer, index: number): Pointer;
  dn_model_release(model: Pointer): void;

  dn_wasm_session_create(
    model: Pointer,
    seed: number,
    precision: number,
    memoryLimit: number,
    session: Pointer,
    error: Pointer,
  ): Status;
  dn_session_run(session: Pointer, inputs: Pointer, outputs: Pointer, error: Pointer): Status;
  dn_session_set_adapter(session: Pointer, bytes: Pointer, size: number, alpha: number, error: Pointer): Status;
  dn_session_release(session: Pointer): void;

  // src/session/hosted.h and src/wasm/hosted.c
  dn_session_abandon(session: Pointer): void;
  dn_wasm_advance(session: Pointer, inputs: Pointer, outputs: Pointer, request: Pointer, error: Pointer): Status;
  dn_wasm_use_gpu(
    session: Pointer,
    ...rest: [...GpuLimits, webgl: Pointer, webgpu: Pointer, gpu: Pointer, error: Pointer]
  ): Status;
  /** These two only once their side modules are linked. */
  dn_wasm_webgl(): Pointer;
  dn_wasm_webgpu(): Pointer;
  dn_wasm_tune(session: Pointer, gpu: Pointer, options: number, busyThreads: number): void;
  dn_wasm_commands(gpu: Pointer, commands: Pointer): void;
  dn_wasm_timed(gpu: Pointer, list: Pointer, milliseconds: number): void;
  dn_wasm_played(list: Pointer, failed: boolean, error: Pointer): Status;
  dn_wasm_borrow(gpu: Pointer, type: number, rank: number, dims: Pointer, tensor: Pointer, error: Pointer): Status;
  dn_wasm_buffer(gpu: Pointer, tensor: Pointer, name: Pointer, error: Pointer): Status;
  dn_wasm_fetch(gpu: Pointer, tensor: Pointer, error: Pointer): Status;
  dn_wasm_copy(gpu: Pointer, from: Pointer, to: Pointer, error: Pointer): Status;
  dn_wasm_observe(session: Pointer, observed: boolean): void;
  dn_wasm_tell_placement(session: Pointer, error: Pointer): Status;

  // src/wasm/tiles.c
  dn_wasm_transfer(session: Pointer): Pointer;
  dn_wasm_port(streamed: Pointer): number;
  dn_wasm_progress(session: Pointer, total: boolean): number;

  // src/wasm/calls.c
  dn_wasm_call(session: Pointer): Pointer;
  dn_wasm_call_attributes(session: Pointer): Pointer;
  dn_wasm_supplied_operator(model: Pointer, index: number): Pointer;

  // src/wasm/weight_store.c
  dn_wasm_stream_to_store(loader: Pointer, id: number): void;
  dn_wasm_share_in_store(gpu: Pointer, id: number): void;
  dn_wasm_wanted_weight(model: Pointer): Pointer;
  dn_wasm_restore_weight(model: Pointer, name: Pointer, room: Pointer, error: Pointer): Status;

  // src/wasm/generation.c
  dn_wasm_generator_create(
    session: Pointer,
    context: Pointer,
    slots: Pointer,
    temperature: number,
    topK: number,
    topP: number,
    minP: number,
    repetitionPenalty: number,
    presencePenalty: number,
    frequencyPenalty: number,
    seed: number,
    logProbCount: number,
    showsLogits: boolean,
    generator: Pointer,
    error: Pointer,
  ): Status;
  dn_wasm_generator_next(generator: Pointer, event: Pointer, error: Pointer): Status;
  dn_wasm_generator_embed(generator: Pointer, rows: Pointer, error: Pointer): Status;
  dn_wasm_generator_run_ahead(generator: Pointer): boolean;
  dn_wasm_generator_steps_ahead(generator: Pointer): number;
  dn_wasm_generator_take_back(generator: Pointer): void;
  dn_wasm_generator_release(generator: Pointer): void;
  dn_context_create(session: Pointer, context: Pointer, error: Pointer): Status;
  dn_wasm_context_save(context: Pointer, resumes: boolean, file: Pointer, error: Pointer): Status;
  dn_wasm_context_restore(context: Pointer, bytes: Pointer, size: number, tokens: Pointer, error: Pointer): Status;
  dn_context_release(context: Pointer): void;
  dn_wasm_cache_view(
    buffer: Pointer,
    axis: number,
    length: number,
    mayAppend: boolean,
    view: Pointer,
    error: Pointer,
  ): Status;
  dn_wasm_cache_buffer(tensor: Pointer): Pointer;
  dn_wasm_cache_axis(view: Pointer): number;
}

/** The builds with threads have more. src/wasm/executors.c describes most of it. */
export interface ThreadedExports extends Exports {
  __stack_pointer: WebAssembly.Global;
  dn_engine_serve(engine: Pointer, worker: number): void;
  dn_wasm_report_trap(engine: Pointer): void;
  dn_wasm_executors_create(engine: Pointer, count: number, executors: Pointer, error: Pointer): Status;
  dn_wasm_lock(executors: Pointer): void;
  dn_wasm_unlock(executors: Pointer): void;
  dn_wasm_note_progress(executors: Pointer): void;
  dn_wasm_use_executor(executors: Pointer, executor: number, session: Pointer): void;
  dn_wasm_help(executors: Pointer, executor: number, worker: number): void;
  dn_wasm_excuse(executors: Pointer, worker: number, excused: boolean): void;
}

/** A text may start with U+FEFF, and keeps it. */
let decoder: TextDecoder | undefined;

export function stringAt(memory: Uint8Array, address: Pointer): string {
  const text = memory.subarray(address >>> 0);
  decoder ??= new TextDecoder('utf-8', { ignoreBOM: true });
  // A copy, because TextDecoder refuses shared memory.
  return decoder.decode(text.slice(0, text.indexOf(0)));
}

/** The numbers in a `dn_gpu_limits`. */
export type GpuLimits = [
  bindingBytes: number,
  bindingCount: number,
  options: number,
  busyThreads: number,
  groupThreads: number,
];

/** A `dn_weight_store`. The data lasts only for the call. */
export interface WeightSink {
  holds(name: number): boolean;
  append(name: number, total: number, data: Uint8Array): void;
}

/** The core has waited in vain for a worker: see `dn_threads_check`. */
function giveUp(hasTrapped: boolean): never {
  throw new Error(hasTrapped ? 'a worker trapped' : 'a worker stopped in the middle of its work');
}

export function imports(
  memory: WebAssembly.Memory,
  wake: (worker: number) => void,
  tell: (text: Pointer) => void,
  weightStores?: ReadonlyMap<number, WeightSink>,
  fallBack: (node: Pointer, operator: Pointer, reason: Pointer) => void = () => {},
): WebAssembly.Imports {
  const holds = (id: number, name: Pointer) => weightStores?.get(id)?.holds(name >>> 0);
  const append = (id: number, name: Pointer, total: number, bytes: Pointer, size: number) =>
    weightStores?.get(id)?.append(name >>> 0, total, new Uint8Array(memory.buffer, bytes >>> 0, size));
  return { env: { memory }, dunlin: { wake, tell, holds, append, giveUp, fallBack, now: () => performance.now() } };
}
