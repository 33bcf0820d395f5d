// Owns one `dn_session`, and carries the tensors of each run to it and back.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import { failure } from '../platform.js';
import type { Source } from '../sources.js';
import type { Pointer } from './abi.js';
import type { Build } from './builds.js';
import { loadModel } from './loader.js';
import { checkFixedAxes, checkOverrides, type Port, readPorts } from './ports.js';
import { acquireRuntime, type Runtime } from './runtime.js';
import { readTensor, writeTensor } from './tensors.js';

/** The outputs wanted, each with a tensor to fill or null. */
export type Fetches = ReadonlyMap<string, Tensor | null>;

export class SessionHandler {
  readonly inputMetadata: InferenceSession.TensorValueMetadata[];
  readonly outputMetadata: InferenceSession.TensorValueMetadata[];

  private readonly inputs: Port[];
  private readonly outputs: Port[];
  private readonly inputIndex: Map<string, number>;
  /** A `dn_tensor *` for each input, then for each output. All are null between runs. */
  private readonly slots: Pointer;
  /** Null once disposed. */
  private session: Pointer;

  private constructor(
    private readonly runtime: Runtime,
    model: Pointer,
    { freeDimensionOverrides = {} }: InferenceSession.SessionOptions,
  ) {
    const { c } = runtime;
    this.inputs = readPorts(runtime, (index) => c.dn_model_input(model, index), freeDimensionOverrides);
    this.outputs = readPorts(runtime, (index) => c.dn_model_output(model, index), freeDimensionOverrides);
    this.inputIndex = new Map(this.inputs.map(({ name }, index) => [name, index]));
    this.inputMetadata = this.inputs.filter(({ optional }) => !optional).map(({ metadata }) => metadata);
    this.outputMetadata = this.outputs.map(({ metadata }) => metadata);

    const slotBytes = 4 * (this.inputs.length + this.outputs.length);
    this.slots = runtime.allocate(slotBytes);
    runtime.heap.bytes.fill(0, this.slots, this.slots + slotBytes);
    const status = c.dn_wasm_session_create(model, Math.random() * 2 ** 32, runtime.result, runtime.error);
    if (status) c.free(this.slots);
    this.session = runtime.take(status);
  }

  static async create(source: Source, options: InferenceSession.SessionOptions): Promise<SessionHandler> {
    checkOverrides(options.freeDimensionOverrides ?? {});
    const runtime = await acquireRuntime();
    const model = await loadModel(runtime, source, options);
    try {
      return new SessionHandler(runtime, model, options);
    } finally {
      runtime.c.dn_model_release(model);
    }
  }

  run(feeds: InferenceSession.FeedsType, fetches?: Fetches): InferenceSession.ReturnType {
    const { runtime, session, slots } = this;
    if (!session) throw new Error('the session has been released');
    const outputSlots = slots + 4 * this.inputs.length;
    try {
      this.writeInputs(feeds);
      runtime.check(runtime.c.dn_session_run(session, slots, outputSlots, runtime.error));
      return this.readOutputs(outputSlots, fetches);
    } finally {
      this.clearSlots();
    }
  }

  async dispose(): Promise<void> {
    if (!this.session) return;
    this.runtime.c.dn_session_release(this.session);
    this.runtime.c.free(this.slots);
    this.session = 0;
  }

  /** For the project's tests and benchmarks; no part of the API. */
  inspect(): { build: Build; threads: number; memoryBytes: number } {
    const { host, heap } = this.runtime;
    return { build: host.build, threads: host.workers.length + 1, memoryBytes: heap.buffer.byteLength };
  }

  /** A missing input keeps its null slot, which the core reports. */
  private writeInputs(feeds: InferenceSession.FeedsType): void {
    for (const name in feeds) {
      const feed = feeds[name];
      if (feed === undefined) continue;
      const index = this.inputIndex.get(name);
      if (index === undefined) {
        const names = JSON.stringify(this.inputMetadata.map((input) => input.name));
        throw new Error(`the model has no input "${name}"; its inputs are ${names}`);
      }
      try {
        const tensor = writeTensor(this.runtime, feed);
        this.runtime.heap.words[(this.slots >>> 2) + index] = tensor;
        checkFixedAxes(this.inputs[index] as Port, feed);
      } catch (cause) {
        throw failure(`input "${name}"`, cause);
      }
    }
  }

  private readOutputs(slots: Pointer, fetches?: Fetches): InferenceSession.ReturnType {
    const results: Record<string, Tensor> = {};
    this.outputs.forEach(({ name }, index) => {
      if (fetches && !fetches.has(name)) return;
      try {
        results[name] = readTensor(this.runtime, this.runtime.word(slots + 4 * index), fetches?.get(name));
      } catch (cause) {
        throw failure(`output "${name}"`, cause);
      }
    });
    return results;
  }

  private clearSlots(): void {
    const { words } = this.runtime.heap;
    const first = this.slots >>> 2;
    for (let slot = first; slot < first + this.inputs.length + this.outputs.length; slot++) {
      this.runtime.c.dn_tensor_release(words[slot] as Pointer);
      words[slot] = 0;
    }
  }
}
