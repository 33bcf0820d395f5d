// The public session class: it sorts out the forms of the arguments and leaves the work to a handler.
import type { InferenceSession as Common, Tensor } from 'onnxruntime-common';
import type { BackendName } from '../base/backends.js';
import { cancellation, checkKind, checkSignal } from '../base/checks.js';
import type {
  Feeds,
  SessionOptions as Options,
  Operator as OwnOperator,
  LoadProgress as Progress,
  RunProgress,
  Writer,
} from '../base/options.js';
import { type Placement, type Profile, Profiler } from '../base/profile.js';
import { classOf, type Source, toSource } from '../base/sources.js';
import { quoted } from '../base/text.js';
import type { Fetches, Handler } from '../host/handler.js';
import { type AdapterConfig, type AdapterFile, loadAdapter } from './adapter.js';
import { type Blend, runBlended } from './blend.js';
import { openHandler } from './open.js';
import type { Choice, PassedOver } from './providers.js';

type Cancellable = Common.RunOptions & {
  signal?: AbortSignal;
  onProgress?: (progress: RunProgress) => unknown;
  blend?: Blend;
};
type Fetched = Common.FetchesType | { readonly [name: string]: Tensor | Writer | null };

export declare namespace InferenceSession {
  type SessionOptions = Options;
  type LoadProgress = Progress;
  type Operator = OwnOperator;
  type RunOptions = Cancellable;
  type ExecutionProviderConfig = Common.ExecutionProviderConfig;
  type ExecutionProviderName = Common.ExecutionProviderName;
  type ExecutionProviderOption = Common.ExecutionProviderOption;
  type ExecutionProviderOptionMap = Common.ExecutionProviderOptionMap;
  type CpuExecutionProviderOption = Common.CpuExecutionProviderOption;
  type WebAssemblyExecutionProviderOption = Common.WebAssemblyExecutionProviderOption;
  type WebGLExecutionProviderOption = Common.WebGLExecutionProviderOption;
  type WebGpuExecutionProviderOption = Common.WebGpuExecutionProviderOption;
  type WebNNExecutionProviderOption = Common.WebNNExecutionProviderOption;
  type OnnxValueMapType = Common.OnnxValueMapType;
  type NullableOnnxValueMapType = Common.NullableOnnxValueMapType;
  type FeedsType = Common.FeedsType;
  type FetchesType = Common.FetchesType;
  type ReturnType = Common.ReturnType;
  type ValueMetadata = Common.ValueMetadata;
  type TensorValueMetadata = Common.TensorValueMetadata;
  type NonTensorValueMetadata = Common.NonTensorValueMetadata;
}

/** Frees the sessions that were dropped without a release. */
const forgotten = new FinalizationRegistry<Handler>((handler) => handler.dispose());
/** A session with a run in progress is not forgotten. */
const running = new Set<{ session: InferenceSession }>();

/** A loaded model. */
export class InferenceSession implements Common {
  /** The inputs that a run needs. Those with an initializer may be fed too, and are not listed. */
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Common.TensorValueMetadata[];
  readonly outputMetadata: readonly Common.TensorValueMetadata[];

  /** The back end that the session got, and those that were tried before it. */
  readonly backend: BackendName;
  readonly passedOver: readonly PassedOver[];

  /** Named as onnxruntime-web names it, because transformers.js 3 calls `session.handler.dispose()`. */
  private readonly handler: Handler;

  private constructor(handler: Handler, choice: Choice) {
    this.backend = choice.name;
    this.passedOver = choice.passedOver;
    this.handler = handler;
    forgotten.register(this, handler);
    this.inputMetadata = handler.inputMetadata;
    this.outputMetadata = handler.outputMetadata;
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /** Loads a model from a URL, a path (in Node), a Blob, a Response, a stream or bytes. The bytes are never changed. */
  static create(model: string | Source | ArrayBufferLike, options?: Options): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: Options,
  ): Promise<InferenceSession>;
  static async create(model: unknown, ...rest: unknown[]): Promise<InferenceSession> {
    const isRange = typeof rest[0] === 'number';
    const source = isRange ? byteRange(model, rest[0] as number, rest[1] as number | undefined) : toSource(model);
    const options = rest[isRange ? 2 : 0] ?? {};
    checkKind('the session options', 'an object', typeof options === 'object');
    return new InferenceSession(...(await openHandler(source, options)));
  }

  /** Runs the model. `fetches` lists the outputs wanted, or maps each to null or to a tensor to fill. */
  run(feeds: Feeds, options?: Cancellable): Promise<Common.ReturnType>;
  run(feeds: Feeds, fetches: Fetched, options?: Cancellable): Promise<Common.ReturnType>;
  async run(feeds: Feeds, second?: Fetched | Cancellable, third?: Cancellable): Promise<Common.ReturnType> {
    const inputs = checkFeeds(feeds);
    const fetches = second === undefined ? undefined : toFetches(second, this.outputNames);
    const { signal, terminate, onProgress, blend } =
      third ?? (fetches ? undefined : (second as Cancellable | undefined)) ?? {};
    checkSignal('the run', signal);
    checkKind('onProgress', 'a function', !onProgress || typeof onProgress === 'function');
    if (terminate) throw cancellation('the run');
    const run = { session: this };
    running.add(run);
    try {
      const settings = { signal, onProgress, writers: fetches && toWriters(second) };
      const results = blend
        ? runBlended(this.handler, inputs, fetches, blend, settings)
        : this.handler.run(inputs, fetches, settings);
      return await (signal ? unlessCancelled(results, signal) : results);
    } finally {
      running.delete(run);
    }
  }

  /**
   * Applies a LoRA adapter to the runs that are asked for after this, or with null takes it off. The adapter is a
   * safetensors file. One that PEFT saved also needs its adapter_config.json. A failure changes nothing.
   */
  async setAdapter(adapter: AdapterFile | null, config?: AdapterConfig | AdapterFile): Promise<void> {
    const loading = adapter === null ? Promise.resolve(null) : loadAdapter(adapter, config);
    await Promise.all([loading, this.handler.setAdapter(loading.catch(() => undefined))]);
  }

  /** Frees the model. Runs in a Loop or in the proxy fail, and others finish first. A second call does nothing. */
  async release(): Promise<void> {
    return this.handler.dispose();
  }

  /** Starts to time each kernel, as the `enableProfiling` option does. */
  startProfiling(): void {
    this.handler.profiler ??= new Profiler();
  }

  /** Stops, logs the table of times, and returns the profile. It is empty if none was started. */
  endProfiling(): Profile {
    const profile = (this.handler.profiler ?? new Profiler()).finish();
    if (this.handler.profiler) console.log(profile.table);
    this.handler.profiler = undefined;
    return profile;
  }

  /** Runs the model, and gives the milliseconds that the GPU spent computing: no transfers, and no host. */
  async timeGpu(feeds: Feeds): Promise<number> {
    return this.handler.timeGpu(checkFeeds(feeds));
  }

  /** Where each kernel runs, for the plans that the runs so far have made. */
  placement(): Placement[] {
    return this.handler.placement();
  }
}

/** Rejects at once, although the work stops only when it next can. */
function unlessCancelled<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = (): void => reject(cancellation('the run', signal));
    signal.addEventListener('abort', cancel);
    work.finally(() => signal.removeEventListener('abort', cancel)).then(resolve, reject);
  });
}

function byteRange(buffer: unknown, offset: number, length?: number): Source {
  if (!classOf(buffer)?.endsWith('ArrayBuffer')) throw new TypeError('a byte offset goes with an ArrayBuffer');
  const { byteLength } = buffer as ArrayBuffer;
  const size = length ?? byteLength - offset;
  if (!Number.isInteger(offset) || !Number.isInteger(size) || offset < 0 || size < 0 || offset + size > byteLength) {
    throw new RangeError(`${size} bytes at offset ${offset} do not lie within a buffer of ${byteLength} bytes`);
  }
  return toSource(new Uint8Array(buffer as ArrayBuffer, offset, size));
}

/** @internal */
export function isTensor(value: unknown): value is Tensor {
  const tensor = value as Partial<Tensor> | null | undefined;
  return typeof tensor?.type === 'string' && Array.isArray(tensor.dims);
}

/** @internal The handlers read only what a plain object shares with a `Tensor`. */
export function checkFeeds(feeds: Feeds): Common.FeedsType {
  if (typeof feeds === 'object' && feeds !== null && !Array.isArray(feeds) && !isTensor(feeds))
    return feeds as Common.FeedsType;
  throw new TypeError("the feeds must be an object that maps each input's name to a tensor");
}

const isWriter = (value: unknown): value is Writer => typeof (value as Writer | null)?.write === 'function';

function toWriters(fetches: object = {}): Map<string, Writer> | undefined {
  const writers = Object.entries(fetches).filter(([, value]) => isWriter(value));
  return writers.length ? new Map(writers) : undefined;
}

/** Reads `run`'s second argument. It is options, and gives undefined, unless it names outputs. */
function toFetches(argument: unknown, outputNames: readonly string[]): Fetches | undefined {
  if (typeof argument !== 'object' || argument === null || isTensor(argument)) {
    throw new TypeError("run's second argument must be a list of output names, a map from them, or options");
  }
  const isList = Array.isArray(argument);
  if (isList && argument.length === 0) throw new TypeError('the list of outputs to fetch is empty');
  const entries: [string, Tensor | null][] = isList
    ? argument.map((name) => [name, null])
    : Object.entries(argument)
        .filter(([name, value]) => isTensor(value) || isWriter(value) || (value === null && outputNames.includes(name)))
        .map(([name, value]) => [name, isWriter(value) ? null : value]);
  for (const [name] of entries) {
    if (outputNames.includes(name)) continue;
    throw new RangeError(`the model has no output ${quoted(name)}; its outputs are ${quoted(outputNames)}`);
  }
  // The result has a list's order, but the model's for a map, as in onnxruntime-web.
  if (!isList) entries.sort(([a], [b]) => outputNames.indexOf(a) - outputNames.indexOf(b));
  return entries.length ? new Map(entries) : undefined;
}
