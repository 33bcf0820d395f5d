// Owns one `dn_session`, and carries the tensors of each run to it and back.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import { checkMemoryLimit, checkPrecision } from '../base/checks.js';
import type { SessionOptions } from '../base/options.js';
import { failure } from '../base/platform.js';
import type { Lap } from '../base/profile.js';
import { type Placement, Profiler, reportLaps, reportsLaps, toPlacements } from '../base/profile.js';
import type { Gpu } from '../gpu/device.js';
import type { AnyGpu, GpuRunner, Wanted } from '../gpu/runner.js';
import type { Tuner } from '../gpu/tuning.js';
import type { Pointer } from '../wasm/abi.js';
import type { Build } from '../wasm/builds.js';
import { type Port, readPorts } from '../wasm/ports.js';
import { writeRequest } from '../wasm/request.js';
import type { Runtime } from '../wasm/runtime.js';
import { type AnswerCall, type BeforeEach, type Executor, type Hear, runSlices, type Slice } from '../wasm/slices.js';
import { holdsNumbers, readValue } from '../wasm/values.js';
import { type Adapter, setAdapter } from './adapter.js';
import { attachGpu } from './attach.js';
import { answerCalls, checkSupplied } from './calls.js';
import { Feeder } from './feeds.js';
import {
  type Context,
  createContext,
  type Generation,
  type GenerationTensors,
  type Owner,
  type Sampling,
  startGeneration,
} from './generator.js';
import { TileServer, type TileSettings } from './tiles.js';

/** The outputs wanted, each with a tensor to fill or null. */
export type Fetches = ReadonlyMap<string, Tensor | null>;
type Call = Extract<Slice, { session: Pointer }>;
type Results = Record<string, Tensor>;

export interface RunSettings extends TileSettings {
  signal?: AbortSignal | undefined;
  /** Takes the GPU's times. */
  laps?: Lap[];
  /** Stands in for the session's profiler. */
  hear?: Hear | undefined;
}

/** What a session needs, from this file's handler or the proxy's. */
export type Handler = Pick<
  SessionHandler,
  | 'inputMetadata'
  | 'outputMetadata'
  | 'profiler'
  | 'run'
  | 'generate'
  | 'setAdapter'
  | 'createContext'
  | 'timeGpu'
  | 'placement'
  | 'dispose'
>;

export const RELEASED = 'the session has been released';
export const RELEASED_IN_RUN = 'the session was released during the run';
export const NO_CLOCK = 'timing needs a GPU with a clock: "timestamp-query" on WebGPU, or timer queries on WebGL';

export function about<T>(output: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    throw failure(`output "${output}"`, cause);
  }
}

export class SessionHandler {
  readonly inputMetadata: InferenceSession.TensorValueMetadata[];
  readonly outputMetadata: InferenceSession.TensorValueMetadata[];

  /** Set while the session is being profiled. */
  profiler: Profiler | undefined;

  private readonly inputs: Port[];
  private readonly outputs: Port[];
  /** A run's slots are its inputs, then its outputs. */
  private readonly feeder: Feeder;
  private readonly runner: GpuRunner | undefined;
  /** For the project's tests and benchmarks too. Undefined unless the session follows its device's tuning. */
  readonly tuner: Tuner | undefined;
  /** It has a memory limit, which measuring the device would not keep to. */
  private readonly isLimited: boolean;
  /** Each frees a generator or a context. */
  private readonly owned = new Set<() => void>();
  private readonly answerCall: AnswerCall;
  private executor: Executor | undefined;
  /** Settles when the last run that was asked for has ended. Undefined after that. */
  private queue: Promise<void> | undefined;
  /** Null once disposed. */
  private session: Pointer;

  constructor(
    private readonly runtime: Runtime,
    model: Pointer,
    gpu: AnyGpu | undefined,
    {
      freeDimensionOverrides,
      preferredOutputLocation,
      enableProfiling,
      precision,
      memoryLimit,
      logSeverityLevel,
      operators,
      tuning,
    }: SessionOptions,
    private readonly ended: () => Promise<void>,
  ) {
    const { c } = runtime;
    checkSupplied(runtime, model, operators);
    this.inputs = readPorts(runtime, (index) => c.dn_model_input(model, index), freeDimensionOverrides);
    this.outputs = readPorts(runtime, (index) => c.dn_model_output(model, index), freeDimensionOverrides);
    this.feeder = new Feeder(runtime, this.inputs, this.outputs.length);
    this.inputMetadata = this.inputs.filter(({ optional }) => !optional).map(({ metadata }) => metadata);
    this.outputMetadata = this.outputs.map(({ metadata }) => metadata);

    this.isLimited = !!memoryLimit;
    this.profiler = enableProfiling ? new Profiler() : undefined;

    this.session = runtime.take(
      c.dn_wasm_session_create(
        model,
        Math.random() * 2 ** 32,
        checkPrecision(precision),
        checkMemoryLimit(memoryLimit),
        runtime.result,
        runtime.error,
      ),
    );
    this.answerCall = answerCalls(runtime, this.session, operators);
    try {
      this.runner = gpu && attachGpu(runtime, this.session, gpu, preferredOutputLocation);
      this.runner?.shareWeights(model);
      if (tuning) this.runner?.tune(tuning);
      else if (precision !== 'exact') this.tuner = (gpu as Gpu | undefined)?.tuner;
      if (this.runner) Object.assign(this.runner, { logLevel: logSeverityLevel, answerCall: this.answerCall });
    } catch (error) {
      c.dn_session_release(this.session);
      throw error;
    }
  }

  /** Before the first run. */
  useExecutor(assign: (runtime: Runtime, session: Pointer) => Executor | undefined): void {
    this.executor = assign(this.runtime, this.session);
  }

  /** The feeds are copied at once, even where the run must wait for its turn. */
  run(feeds: InferenceSession.FeedsType, fetches?: Fetches, settings: RunSettings = {}): Promise<Results> {
    const { runner } = this;
    const session = this.live();
    const slots = this.feeder.take(feeds, runner);
    const tiles = new TileServer(
      this.runtime,
      session,
      { inputs: this.inputs, outputs: this.outputs },
      { ...feeds },
      settings,
    );
    const results = this.inTurn(async () => {
      const call = { session, inputs: slots, outputs: slots + 4 * this.inputs.length, request: 0 };
      try {
        call.request = this.requestFor(fetches, settings);
        const kept =
          settings.writers && fetches
            ? new Map([...fetches].filter(([name]) => !settings.writers?.has(name)))
            : fetches;
        return await (runner
          ? this.runOnGpu(runner, call, kept, settings, tiles)
          : this.runOnCpu(call, kept, settings, tiles));
      } finally {
        this.runtime.c.free(call.request);
        this.feeder.free(slots);
      }
    });
    const copied = runner?.snapshotFeeds(fetches?.values(), results);
    return copied ? Promise.all([results, copied]).then(() => results) : results;
  }

  /** Other runs may come between the steps. */
  async generate(
    feeds: InferenceSession.FeedsType,
    tensors: GenerationTensors,
    sampling: Sampling,
    context?: Context,
  ): Promise<Generation> {
    const owner = this.asOwner();
    const feeder = new Feeder(this.runtime, this.inputs, Object.keys(tensors).length);
    const slots = feeder.take(feeds, this.runner, tensors);
    try {
      return startGeneration(owner, (context?.id ?? 0) as Pointer, slots, sampling);
    } finally {
      feeder.free(slots);
    }
  }

  createContext(): Context {
    return createContext(this.asOwner());
  }

  /** It takes its turn among the runs at once, although the adapter is still on its way. Undefined changes nothing. */
  setAdapter(adapter: Promise<Adapter | null | undefined>): Promise<void> {
    const session = this.live();
    return this.inTurn(async () => {
      const found = await adapter;
      await this.runner?.inFlight;
      if (found !== undefined) setAdapter(this.runtime, session, found);
      await this.runner?.drain();
    });
  }

  /** In milliseconds. */
  async timeGpu(feeds: InferenceSession.FeedsType): Promise<number> {
    if (!this.runner?.canTime) throw new Error(NO_CLOCK);
    const laps: Lap[] = [];
    for (const output of Object.values(await this.run(feeds, undefined, { laps }))) output?.dispose?.();
    return laps.reduce((sum, { start, end }) => sum + Number(end - start) / 1e6, 0);
  }

  placement(): Placement[] {
    const { runtime } = this;
    const session = this.live();
    let placements: Placement[] = [];
    runtime.listener = (text) => {
      placements = toPlacements(text);
    };
    runtime.check(runtime.c.dn_wasm_tell_placement(session, runtime.error));
    return placements;
  }

  /** Runs that have been asked for finish first, but those in a Loop or on an executor fail. */
  async dispose(): Promise<void> {
    const { session } = this;
    this.session = 0;
    if (this.queue) await this.queue;
    if (!session) return;
    if (this.runner?.inFlight) await this.runner.inFlight;
    for (const free of this.owned) free();
    this.owned.clear();
    this.runtime.c.dn_session_release(session);
    this.runner?.dispose();
    this.executor?.leave();
    await this.ended();
  }

  /** For the project's tests and benchmarks; no part of the API. */
  inspect(): { build: Build; threads: number; memoryBytes: number } {
    const { build, workers, heap } = this.runtime;
    return { build, threads: workers.length + 1, memoryBytes: heap.buffer.byteLength };
  }

  /** Likewise: the most that the core has held since the last call. */
  takePeakBytes(): number {
    return this.runtime.c.dn_wasm_take_peak(this.runtime.engine) >>> 0;
  }

  private live(): Pointer {
    if (!this.session) throw new Error(RELEASED);
    return this.session;
  }

  private asOwner(): Owner {
    const { runtime, runner, executor, owned } = this;
    const session = this.live();
    const run: Owner['run'] = async (work) => {
      this.live();
      return this.inTurn(() => (runner ? this.onGpu(runner, session, work) : this.onCpu(session, work)));
    };
    const own: Owner['own'] = (free) => {
      owned.add(free);
      return () =>
        this.inTurn(async () => {
          if (!owned.delete(free)) return;
          free();
          await runner?.drain();
        });
    };
    return { runtime, session, runner, executor, run, own };
  }

  private beforeEach(session: Pointer, observed: boolean, { signal, hear }: RunSettings): BeforeEach {
    const prepare = (isInLoop: boolean): void => {
      signal?.throwIfAborted();
      if (!this.session && (isInLoop || this.executor)) throw new Error(RELEASED_IN_RUN);
      this.runtime.listener = hear ?? this.profiler?.hear;
      this.runtime.c.dn_wasm_observe(session, observed);
    };
    return Object.assign(prepare, { answerCall: this.answerCall });
  }

  /** The work starts at once if there is none before it. */
  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.queue ? this.queue.then(work) : work();
    const leave = (): void => {
      if (this.queue === turn) this.queue = undefined;
    };
    const turn = done.then(leave, leave);
    this.queue = turn;
    return done;
  }

  private async onCpu<T>(session: Pointer, work: (beforeEach: BeforeEach) => Promise<T>, settings: RunSettings = {}) {
    try {
      return await work(this.beforeEach(session, !!(settings.hear ?? this.profiler), settings));
    } catch (error) {
      this.runtime.c.dn_session_abandon(session);
      throw error;
    }
  }

  private async runOnCpu(call: Call, fetches: Fetches | undefined, settings: RunSettings, tiles: TileServer) {
    const { runtime } = this;
    await this.onCpu(
      call.session,
      (beforeEach) => runSlices(runtime, this.executor, call, beforeEach, tiles.serve),
      settings,
    );
    settings.signal?.throwIfAborted();
    if (settings.onProgress) await tiles.serve();
    // Assigning to an object would lose an output named "__proto__".
    return Object.fromEntries(
      this.wanted(call.outputs, fetches).map(({ name, tensor, target }) => [
        name,
        about(name, () => readValue(runtime, tensor, target)),
      ]),
    );
  }

  /** Does some work under whatever times it. */
  private async onGpu<T>(
    runner: GpuRunner,
    session: Pointer,
    work: (beforeEach: BeforeEach) => Promise<T>,
    settings: RunSettings = {},
  ) {
    const { profiler } = this;
    const reports = reportsLaps();
    const laps = settings.laps ?? (runner.canTime && (profiler || reports) ? [] : undefined);
    runner.player.laps = laps;
    if (this.tuner) runner.tune();
    try {
      const result = await work(this.beforeEach(session, !settings.laps && (reports || !!profiler), settings));
      if (!this.isLimited) this.tuner?.schedule();
      if (laps) profiler?.addLaps(laps);
      if (laps && reports) reportLaps(laps);
      return result;
    } catch (error) {
      await runner.drain();
      throw error;
    }
  }

  private runOnGpu(
    runner: GpuRunner,
    call: Call,
    fetches: Fetches | undefined,
    settings: RunSettings,
    tiles: TileServer,
  ) {
    const run = async (beforeEach: BeforeEach): Promise<Results> => {
      const computing = runner.compute(call.inputs, call.outputs, call.request, beforeEach, tiles.serve);
      if (computing) await computing;
      const outputs = this.wanted(call.outputs, fetches).map((wanted) => ({
        name: wanted.name,
        ...about(wanted.name, () =>
          holdsNumbers(this.runtime, wanted.tensor)
            ? runner.prepare(wanted)
            : { finish: () => readValue(this.runtime, wanted.tensor, wanted.target) },
        ),
      }));
      await runner.playLast(outputs);
      settings.signal?.throwIfAborted();
      if (settings.onProgress) await tiles.serve();
      return Object.fromEntries(outputs.map(({ name, finish }) => [name, about(name, finish)]));
    };
    return this.onGpu(runner, call.session, run, settings);
  }

  /** A KV cache view cannot be copied into a tensor of the caller's. */
  private requestFor(fetches: Fetches | undefined, { writers }: RunSettings): Pointer {
    const fillsTargets = [...(fetches?.values() ?? [])].some(Boolean);
    return writeRequest(this.runtime, {
      fetched: this.outputs.map(({ name }) => fetches?.has(name) ?? true),
      streamed: this.outputs.map(({ name }) => !!writers?.has(name)),
      takesCacheViews: !!this.runner?.keepsOutputs && !fillsTargets,
    });
  }

  private wanted(first: Pointer, fetches?: Fetches): Wanted[] {
    const all = this.outputs.map(({ name }, index) => ({ name, tensor: this.runtime.word(first + 4 * index) }));
    if (!fetches) return all;
    return Array.from(fetches, ([name, target]) => ({
      ...(all.find((output) => output.name === name) as Wanted),
      target,
    }));
  }
}
