// Owns a session's `dn_generator`s and `dn_context`s.
import type { Tensor } from 'onnxruntime-common';
import type { GpuRunner } from '../gpu/runner.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { type BeforeEach, type Executor, runSlice, runSlices } from '../wasm/slices.js';
import { readTensor, writeTensor } from '../wasm/tensors.js';

/** As `dn_sampling`. */
export interface Sampling {
  temperature: number;
  topK: number;
  topP: number;
  minP: number;
  repetitionPenalty: number;
  presencePenalty: number;
  frequencyPenalty: number;
  seed: number;
  logProbCount: number;
  showsLogits: boolean;
}

/** As in `dn_generator_options` and `dn_sampling`, and in this order. */
export type GenerationTensors = { prompt: Tensor; positions: Tensor | undefined; bias: Tensor | undefined };

export const [TOKEN, PROGRESS, LOGITS, EMBEDDINGS] = [0, 1, 2, 3];
const EVENT_WORDS = 5;

/** As `DN_MAX_STEPS_AHEAD`. Steps past the last token are wasted, so slow ones get only the two that hide a wait. */
const [MOST_IN_FLIGHT, FEWEST_IN_FLIGHT, SLOW_STEP_MS] = [4, 2, 8];

/** As `dn_generator_event`. The buffers are of int32s and float32s, and are empty where it has none. */
export interface GeneratorEvent {
  kind: number;
  cached: number;
  count: number;
  tokens: ArrayBuffer;
  reals: ArrayBuffer;
}

/** What an event asked for: the logits as they are to be, or embeddings. */
export interface Reply<Rows = Tensor> {
  logits?: ArrayBuffer | undefined;
  embeddings?: Rows[] | undefined;
  /** The most tokens that will still be asked for. */
  left?: number;
}

/** One call of `generate`, an event at a time. */
export interface Generation {
  next(reply: Reply): Promise<GeneratorEvent>;
  release(): Promise<void>;
}

export interface Context {
  /** Its address, or its number in the proxy. */
  readonly id: Pointer | Promise<number>;
  save(): Promise<ArrayBuffer>;
  /** Gives its tokens, as int32s. */
  restore(file: ArrayBuffer): Promise<ArrayBuffer>;
  release(): Promise<void>;
}

/** What these need of the session's handler. */
export interface Owner {
  runtime: Runtime;
  session: Pointer;
  runner: GpuRunner | undefined;
  executor: Executor | undefined;
  /** Does some work in its turn among the session's runs. It fails if the session has been released. */
  run<T>(work: (beforeEach: BeforeEach) => Promise<T>): Promise<T>;
  /** Gives a function that calls `free` in its turn, unless that or the session's release already has. */
  own(free: () => void): () => Promise<void>;
}

function copyWords({ heap }: Runtime, address: number, count: number): ArrayBuffer {
  return heap.bytes.slice(address, address && address + 4 * count).buffer;
}

/** `slots` has the model's inputs, then the generation's tensors. */
function createGenerator({ runtime, session }: Owner, context: Pointer, slots: Pointer, s: Sampling): Pointer {
  return runtime.take(
    runtime.c.dn_wasm_generator_create(
      session,
      context,
      slots,
      s.temperature,
      s.topK,
      s.topP,
      s.minP,
      s.repetitionPenalty,
      s.presencePenalty,
      s.frequencyPenalty,
      s.seed,
      s.logProbCount,
      s.showsLogits,
      runtime.result,
      runtime.error,
    ),
  );
}

export function startGeneration(owner: Owner, context: Pointer, slots: Pointer, sampling: Sampling): Generation {
  const { runtime, runner, executor } = owner;
  const generator = createGenerator(owner, context, slots, sampling);
  const release = owner.own(() => runtime.c.dn_wasm_generator_release(generator));
  const copied = runner?.snapshotFeeds();
  let lastReals = 0;
  /** The steps that have been run ahead, oldest first. */
  const flights: { played: Promise<void> }[] = [];
  let waitedMs = 0;

  /** Keeps the GPU busy with later steps, and waits for the oldest. A step's failure shows only in its turn. */
  async function runAhead(gpu: GpuRunner, left: number, beforeEach: BeforeEach): Promise<void> {
    const mayOverlap = 'device' in gpu.gpu && !gpu.player.laps;
    const wanted = mayOverlap ? Math.min(left, waitedMs > SLOW_STEP_MS ? FEWEST_IN_FLIGHT : MOST_IN_FLIGHT) : 0;
    if (!mayOverlap) runtime.c.dn_wasm_generator_take_back(generator); // a profile must see every step
    flights.splice(runtime.c.dn_wasm_generator_steps_ahead(generator)); // those that were taken back
    while (flights.length < wanted) {
      beforeEach(false);
      if (!runtime.c.dn_wasm_generator_run_ahead(generator)) break;
      flights.push(await gpu.launch());
    }
    const start = performance.now();
    await flights.shift()?.played;
    waitedMs = performance.now() - start;
  }

  function answer({ logits, embeddings = [] }: Reply): void {
    if (logits) runtime.heap.bytes.set(new Uint8Array(logits), lastReals);
    for (const rows of embeddings) {
      runtime.check(runtime.c.dn_wasm_generator_embed(generator, writeTensor(runtime, rows), runtime.error));
    }
  }

  function read(event: Pointer): GeneratorEvent {
    const words = new Uint32Array(copyWords(runtime, event, EVENT_WORDS));
    const [kind = 0, cached = 0, count = 0, tokens = 0, reals = 0] = words;
    lastReals = reals;
    return { kind, cached, count, tokens: copyWords(runtime, tokens, count), reals: copyWords(runtime, reals, count) };
  }

  async function advance(reply: Reply, beforeEach: BeforeEach): Promise<GeneratorEvent> {
    if (copied) await copied;
    answer(reply);
    if (runner) await runAhead(runner, reply.left ?? 0, beforeEach);
    const step = { generator, event: runtime.allocate(4 * EVENT_WORDS) };
    const call = (): number => {
      beforeEach(false);
      return runSlice(runtime.c, step, runtime.error);
    };
    try {
      await (runner ? runner.drive(call, call) : runSlices(runtime, executor, step, beforeEach));
      return read(step.event);
    } finally {
      runtime.c.free(step.event);
    }
  }

  return { next: (reply) => owner.run((beforeEach) => advance(reply, beforeEach)), release };
}

async function save({ runtime, runner }: Owner, context: Pointer): Promise<ArrayBuffer> {
  let file = 0;
  const call = (resumes: boolean): number => {
    const status = runtime.c.dn_wasm_context_save(context, resumes, runtime.result, runtime.error);
    file = runtime.word(runtime.result);
    return status;
  };
  if (runner)
    await runner.drive(
      () => call(false),
      () => call(true),
    );
  else runtime.check(call(false));
  try {
    return (readTensor(runtime, file).data as Uint8Array<ArrayBuffer>).buffer;
  } finally {
    runtime.c.dn_tensor_release(file);
  }
}

async function restore({ runtime }: Owner, context: Pointer, file: ArrayBuffer): Promise<ArrayBuffer> {
  const { c, result, error } = runtime;
  const copy = runtime.allocate(file.byteLength + 1);
  runtime.heap.bytes.set(new Uint8Array(file), copy);
  const status = c.dn_wasm_context_restore(context, copy, file.byteLength, result, error);
  c.free(copy);
  return copyWords(runtime, runtime.take(status), runtime.word(result + 4));
}

/** Nothing may be asked of it after its release. */
export function createContext(owner: Owner): Context {
  const { runtime, session } = owner;
  const id = runtime.take(runtime.c.dn_context_create(session, runtime.result, runtime.error));
  return {
    id,
    save: () => owner.run(() => save(owner, id)),
    restore: (file) => owner.run(() => restore(owner, id, file)),
    release: owner.own(() => runtime.c.dn_context_release(id)),
  };
}
