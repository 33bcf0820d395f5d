// A trainer's options, and their form in the core. The defaults and the ranges are the core's.
import type { Pointer } from '../wasm/abi.js';
import type { LoadOptions, SessionOptions } from '../wasm/home.js';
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
  /** With 'output', the model's own output is the loss. */
  loss: (typeof LOSSES)[number];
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

function choice(name: string, value: unknown, choices: readonly unknown[]): number {
  if (choices.includes(value)) return choices.indexOf(value);
  throw new TypeError(`${name} must be one of ${JSON.stringify(choices)}, not ${JSON.stringify(value)}`);
}

export function checkReal(name: string, value: unknown): number {
  if (Number.isFinite(value) && (value as number) >= 0) return value as number;
  throw new RangeError(`${name} must be a finite number that is not negative, not ${value}`);
}

const real = (name: string, value: unknown): number => (value === undefined ? 0 : checkReal(name, value) || ZERO);

function whole(name: string, value: unknown, least: number): number {
  if (value === undefined) return 0;
  if (Number.isInteger(value) && (value as number) >= least && (value as number) < 2 ** 31) return value as number;
  throw new RangeError(`${name} must be a whole number from ${least} up to 2^31, not ${value}`);
}

function names(name: string, value: unknown): string[] | undefined {
  if (value === undefined || (Array.isArray(value) && value.every((item) => typeof item === 'string'))) return value;
  throw new TypeError(`${name} must be a list of names`);
}

/** A misspelt setting would otherwise train with its default, and nobody would know. */
export function refuseRest(owner: string, rest: object): void {
  const [key] = Object.entries(rest).find(([, value]) => value !== undefined) ?? [];
  if (key) throw new TypeError(`${owner} has no "${key}"`);
}

function optimizerNumbers(optimizer: Optimizer): number[] {
  const { name, learningRate, weightDecay, momentum, betas, epsilon, ...rest } = optimizer as Record<string, unknown>;
  const code = choice("the optimizer's name", name, OPTIMIZERS);
  refuseRest(`the optimizer "${name}"`, name === 'sgd' ? { betas, epsilon, ...rest } : { momentum, ...rest });
  if (betas !== undefined && (betas as number[])?.length !== 2) throw new TypeError('betas must be two numbers');
  const [beta1, beta2] = (betas ?? []) as number[];
  const reals = { learningRate, momentum, beta1, beta2, epsilon, weightDecay };
  return [code, ...Object.entries(reals).map(([key, value]) => real(key, value))];
}

export interface Settings {
  lists: (string[] | undefined)[];
  numbers: number[];
}

/** In the order that src/wasm/training.c reads them. */
export function toSettings(options: TrainerOptions): Settings {
  if (typeof options !== 'object' || !options) throw new TypeError('a trainer needs options, with at least a loss');
  const { loss, output, classAxis, optimizer, maxGradientNorm, accumulation, trainable, lora, seed, ...loading } =
    options;
  const { executionProviders, logSeverityLevel, externalData, onProgress, signal, cache, ...rest } = loading;
  const { rank, alpha, targets, ...restOfLora } = lora ?? {};
  refuseRest("a trainer's options object", rest);
  refuseRest('lora', restOfLora);
  if (classAxis === 0) throw new RangeError('classAxis cannot be 0; for logits with one axis, use -1');
  return {
    lists: [names('[output]', output && [output]), names('trainable', trainable), names('lora.targets', targets)],
    numbers: [
      1 + choice('loss', loss, LOSSES),
      whole('classAxis', classAxis, -10),
      ...optimizerNumbers(optimizer ?? { name: 'adam' }),
      real('maxGradientNorm', maxGradientNorm),
      whole('accumulation', accumulation, 1),
      lora ? whole('lora.rank', rank ?? null, 1) : 0,
      real('lora.alpha', alpha),
      whole('seed', seed, 0),
    ],
  };
}

/** Calls `use` with the settings as doubles: the address of each list of strings, then the numbers. */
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
