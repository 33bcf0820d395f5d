// Owns one `dn_session`, and carries the tensors of each run to it and back.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { Gpu } from '../gpu/device.js';
import { GpuRunner, isOnGpu, type Wanted } from '../gpu/runner.js';
import type { Lap } from '../gpu/stopwatch.js';
import { failure } from '../platform.js';
import { type Placement, Profiler, reportLaps, reportsLaps, toPlacements } from '../profile.js';
import type { Pointer } from './abi.js';
import type { Build } from './builds.js';
import type { SessionOptions } from './home.js';
import { checkFixedAxes, type Port, readPorts } from './ports.js';
import type { Runtime } from './runtime.js';
import { readTensor, writeTensor } from './tensors.js';

/** The outputs wanted, each with a tensor to fill or null. */
export type Fetches = ReadonlyMap<string, Tensor | null>;
type Results = Record<string, Tensor>;

function about<T>(output: string, action: () => T): T {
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
  private readonly inputIndex: Map<string, number>;
  private readonly runner: GpuRunner | undefined;
  /** Settles when the last run on the GPU that was asked for has ended. */
  private queue: Promise<unknown> = Promise.resolve();
  /** Null once disposed. */
  private session: Pointer;

  constructor(
    private readonly runtime: Runtime,
    model: Pointer,
    gpu: Gpu | undefined,
    { freeDimensionOverrides = {}, preferredOutputLocation, enableProfiling }: SessionOptions,
    private readonly ended: () => Promise<void>,
  ) {
    const { c } = runtime;
    this.inputs = readPorts(runtime, (index) => c.dn_model_input(model, index), freeDimensionOverrides);
    this.outputs = readPorts(runtime, (index) => c.dn_model_output(model, index), freeDimensionOverrides);
    this.inputIndex = new Map(this.inputs.map(({ name }, index) => [name, index]));
    this.inputMetadata = this.inputs.filter(({ optional }) => !optional).map(({ metadata }) => metadata);
    this.outputMetadata = this.outputs.map(({ metadata }) => metadata);

    this.profiler = enableProfiling ? new Profiler() : undefined;

    this.session = runtime.take(
      c.dn_wasm_session_create(model, Math.random() * 2 ** 32, runtime.result, runtime.error),
    );
    try {
      this.runner = gpu && new GpuRunner(runtime, this.session, gpu, preferredOutputLocation);
    } catch (error) {
      c.dn_session_release(this.session);
      throw error;
    }
  }

  /** The feeds are copied at once, even where the run must wait for its turn. `laps` takes the GPU's times. */
  run(feeds: InferenceSession.FeedsType, fetches?: Fetches, laps?: Lap[]): Results | Promise<Results> {
    const { runtime, runner, session } = this;
    const slots = this.takeInputs(feeds);
    if (runner) {
      const run = this.queue.then(() => this.runOnGpu(runner, session, slots, fetches, laps));
      this.queue = run.catch(() => {});
      return run;
    }
    try {
      this.observe(session, this.profiler !== undefined);
      runtime.check(runtime.c.dn_session_run(session, slots, slots + 4 * this.inputs.length, runtime.error));
      const results: Results = {};
      for (const { name, tensor, target } of this.wanted(slots, fetches)) {
        results[name] = about(name, () => readTensor(runtime, tensor, target));
      }
      return results;
    } finally {
      this.freeSlots(slots);
    }
  }

  /** In milliseconds. */
  async timeGpu(feeds: InferenceSession.FeedsType): Promise<number> {
    if (!this.runner?.canTime) throw new Error('timing needs a WebGPU session whose device has "timestamp-query"');
    const laps: Lap[] = [];
    for (const output of Object.values(await this.run(feeds, undefined, laps))) output.dispose();
    return laps.reduce((sum, { start, end }) => sum + Number(end - start) / 1e6, 0);
  }

  placement(): Placement[] {
    const { runtime } = this;
    let placements: Placement[] = [];
    runtime.listener = (text) => {
      placements = toPlacements(text);
    };
    runtime.check(runtime.c.dn_wasm_tell_placement(this.live(), runtime.error));
    return placements;
  }

  /** Runs that have been asked for finish first. */
  async dispose(): Promise<void> {
    const { session } = this;
    this.session = 0;
    if (this.runner) await this.queue;
    if (!session) return;
    this.runtime.c.dn_session_release(session);
    this.runner?.dispose();
    await this.ended();
  }

  /** For the project's tests and benchmarks; no part of the API. */
  inspect(): { build: Build; threads: number; memoryBytes: number } {
    const { host, heap } = this.runtime;
    return { build: host.build, threads: host.workers.length + 1, memoryBytes: heap.buffer.byteLength };
  }

  private live(): Pointer {
    if (!this.session) throw new Error('the session has been released');
    return this.session;
  }

  private observe(session: Pointer, observed: boolean): void {
    this.runtime.listener = this.profiler?.hear;
    this.runtime.c.dn_wasm_observe(session, observed);
  }

  private async runOnGpu(runner: GpuRunner, session: Pointer, slots: Pointer, fetches?: Fetches, whole?: Lap[]) {
    const { profiler } = this;
    const reports = reportsLaps();
    const laps = whole ?? (runner.canTime && (profiler || reports) ? [] : undefined);
    runner.player.laps = laps;
    try {
      const observe = (): void => this.observe(session, !whole && (reports || profiler !== undefined));
      await runner.compute(slots, slots + 4 * this.inputs.length, observe);
      const outputs = this.wanted(slots, fetches).map((wanted) => ({
        name: wanted.name,
        ...about(wanted.name, () => runner.prepare(wanted)),
      }));
      await runner.player.play(() => outputs.flatMap(({ read }) => read?.() ?? []));
      if (laps) profiler?.addLaps(laps);
      if (laps && reports) reportLaps(laps);
      return Object.fromEntries(outputs.map(({ name, finish }) => [name, about(name, finish)]));
    } catch (error) {
      await runner.drain();
      throw error;
    } finally {
      this.freeSlots(slots);
    }
  }

  /** Gives a run's slots: a `dn_tensor *` for each input, then for each output. */
  private takeInputs(feeds: InferenceSession.FeedsType): Pointer {
    this.live();
    const bytes = 4 * (this.inputs.length + this.outputs.length);
    const slots = this.runtime.allocate(bytes);
    this.runtime.heap.bytes.fill(0, slots, slots + bytes);
    try {
      this.writeInputs(feeds, slots);
      return slots;
    } catch (error) {
      this.freeSlots(slots);
      throw error;
    }
  }

  /** A missing input keeps its null slot, which the core reports. */
  private writeInputs(feeds: InferenceSession.FeedsType, slots: Pointer): void {
    for (const name in feeds) {
      const feed = feeds[name];
      if (feed === undefined) continue;
      const index = this.inputIndex.get(name);
      if (index === undefined) {
        const names = JSON.stringify(this.inputMetadata.map((input) => input.name));
        throw new Error(`the model has no input "${name}"; its inputs are ${names}`);
      }
      try {
        const tensor = this.runner && isOnGpu(feed) ? this.runner.borrow(feed) : writeTensor(this.runtime, feed);
        this.runtime.heap.words[(slots >>> 2) + index] = tensor;
        checkFixedAxes(this.inputs[index] as Port, feed);
      } catch (cause) {
        throw failure(`input "${name}"`, cause);
      }
    }
  }

  private wanted(slots: Pointer, fetches?: Fetches): Wanted[] {
    const first = slots + 4 * this.inputs.length;
    return this.outputs
      .map(({ name }, index) => ({ name, tensor: this.runtime.word(first + 4 * index), target: fetches?.get(name) }))
      .filter(({ name }) => !fetches || fetches.has(name));
  }

  private freeSlots(slots: Pointer): void {
    const { runtime } = this;
    const end = slots + 4 * (this.inputs.length + this.outputs.length);
    for (let slot = slots; slot < end; slot += 4) runtime.c.dn_tensor_release(runtime.word(slot));
    runtime.c.free(slots);
  }
}
