// A trainer's options, and their form in the core. The defaults and the ranges are the core's.
import {
  checkChoice,
  checkKind,
  checkMemoryLimit,
  checkPrecision,
  checkReal,
  checkWhole,
  refuseRest,
} from '../base/checks.js';
import type { Feed, LoadOptions, SessionOptions } from '../base/options.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';

/** In the order of `dn_loss` and `dn_optimizer`. */
const LOSSES = ['output', 'mse', 'bce-with-logits', 'cross-entropy', 'dice'] as const;
const OPTIMIZERS = ['adam', 'adamw', 'sgd'] as const;
/** `DN_ZERO`. */
const ZERO = -1;

export type Optimizer = { learningRate?: number; weightDecay?: number } & (
  | { name: 'adam' | 'adamw'; betas?: readonly [number, number]; epsilon?: number }
  | { name: 'sgd'; momentum?: number }
);

/** In a name, `*` stands for any characters. */
export interface TrainerOptions extends LoadOptions, Pick<SessionOptions, 'executionProviders' | 'logSeverityLevel'> {
  /** With 'output', the model's own output is the loss. With 'causal-lm', each token predicts the next. */
  loss: (typeof LOSSES)[number] | 'causal-lm';
  /** The output that the loss takes. The default is the first. */
  output?: string;
  /** For cross-entropy. The default is 1, and -1 is the last. */
  classAxis?: number;
  /** The default is Adam, at a rate of 0.001. */
  optimizer?: Optimizer;
  maxGradientNorm?: number;
  /** How many steps' mean gradient makes one update. */
  accumulation?: number;
  /** The default is every weight, or with LoRA none. */
  trainable?: readonly string[];
  lora?: { rank: number; alpha?: number; targets?: readonly string[] };
  /** For LoRA's first values and the random operators. The default is 0. */
  seed?: number;
}

export interface Labels {
  target?: Feed | undefined;
  mask?: Feed | undefined;
}

export interface StepReport {
  /** From before the update. */
  loss: number;
  /** The L2 norm of all the gradients, before any clipping. */
  gradientNorm: number;
  /** The loss or a gradient is not finite, so nothing has changed. */
  skipped: boolean;
  /** During the step: all of Dunlin's buffers on the GPU, or on wasm all that the model's memory holds. */
  peakBytes: number;
}

const real = (name: string, value: unknown): number => (value === undefined ? 0 : checkReal(name, value) || ZERO);
const whole = (name: string, value: unknown, least: number): number =>
  value === undefined ? 0 : checkWhole(name, value, least);

function names(name: string, list?: readonly string[]): readonly string[] | undefined {
  const isList = Array.isArray(list) && list.every((item) => typeof item === 'string');
  checkKind(name, 'a list of names', isList || list === undefined);
  return list;
}

function optimizerNumbers(optimizer: Optimizer): number[] {
  const { name, learningRate, weightDecay, momentum, betas, epsilon, ...rest } = optimizer as Record<string, unknown>;
  const code = checkChoice("the optimizer's name", name, OPTIMIZERS);
  refuseRest(`the optimizer "${name}"`, name === 'sgd' ? { betas, epsilon, ...rest } : { momentum, ...rest });
  checkKind('betas', 'two numbers', betas === undefined || (betas as number[])?.length === 2);
  const [beta1, beta2] = (betas ?? []) as number[];
  const reals = { learningRate, momentum, beta1, beta2, epsilon, weightDecay };
  return [code, ...Object.entries(reals).map(([key, value]) => real(key, value))];
}

export interface Settings {
  lists: (readonly string[] | undefined)[];
  numbers: number[];
}

/** In the order that src/wasm/training.c reads them. */
export function toSettings(options: TrainerOptions): Settings {
  if (typeof options !== 'object' || !options) throw new TypeError('a trainer needs options, with at least a loss');
  if (options.loss === 'causal-lm') return toSettings({ classAxis: -1, ...options, loss: 'cross-entropy' });
  const { loss, output, classAxis, optimizer, maxGradientNorm, accumulation, trainable, lora, seed, ...loading } =
    options;
  const {
    executionProviders,
    logSeverityLevel,
    externalData,
    onProgress,
    signal,
    cache,
    precision,
    memoryLimit,
    ...rest
  } = loading;
  const { rank, alpha, targets, ...restOfLora } = lora ?? {};
  refuseRest("a trainer's options object", rest);
  refuseRest('lora', restOfLora);
  checkKind('output', 'a name', output === undefined || typeof output === 'string');
  if (classAxis === 0) throw new RangeError('classAxis cannot be 0; for logits with one axis, use -1');
  return {
    lists: [output === undefined ? undefined : [output], names('trainable', trainable), names('lora.targets', targets)],
    numbers: [
      1 + checkChoice('loss', loss, LOSSES),
      whole('classAxis', classAxis, -10),
      ...optimizerNumbers(optimizer ?? { name: 'adam' }),
      real('maxGradientNorm', maxGradientNorm),
      whole('accumulation', accumulation, 1),
      lora ? checkWhole('lora.rank', rank, 1) : 0,
      real('lora.alpha', alpha),
      whole('seed', seed, 0),
      checkPrecision(precision),
      checkMemoryLimit(memoryLimit),
    ],
  };
}

/** @internal Calls `use` with the settings as doubles: the address of each list of strings, then the numbers. */
export function withSettings<T>(runtime: Runtime, { lists, numbers }: Settings, use: (settings: Pointer) => T): T {
  const blocks: Pointer[] = [];
  const place = (data: ArrayBufferView): Pointer => {
    const block = runtime.allocate(data.byteLength);
    blocks.push(block);
    runtime.heap.bytes.set(new Uint8Array(data.buffer), block);
    return block;
  };
  const text = (name: string): Pointer => place(new TextEncoder().encode(`${name}\0`));
  try {
    const addresses = lists.map((list) => (list ? place(Uint32Array.from([...list.map(text), 0])) : 0));
    return use(place(Float64Array.from([...addresses, ...numbers])));
  } finally {
    for (const block of blocks) runtime.c.free(block);
  }
}
