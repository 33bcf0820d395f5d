// A trainer's options, and their form in the core. The defaults and the ranges are the core's.
import { checkChoice, checkKind, checkMemoryLimit, checkPrecision, checkWhole, refuseRest } from '../base/checks.js';
import type { LoadOptions, SessionOptions } from '../base/options.js';
import type { Settings } from '../base/training.js';
import { type LossName, type LossTerm, lossSettings } from './losses.js';
import { real, whole } from './numbers.js';

/** In the order of `dn_optimizer`. */
const OPTIMIZERS = ['adam', 'adamw', 'sgd'] as const;

export type Optimizer = { learningRate?: number; weightDecay?: number } & (
  | { name: 'adam' | 'adamw'; betas?: readonly [number, number]; epsilon?: number }
  | { name: 'sgd'; momentum?: number }
);

/** A name is an initializer's or a module path, and in it `*` stands for any characters. */
export interface TrainerOptions extends LoadOptions, Pick<SessionOptions, 'executionProviders' | 'logSeverityLevel'> {
  /** A list is added up. With 'causal-lm', each token predicts the next. */
  loss: LossName | LossTerm | readonly (LossName | LossTerm)[] | 'causal-lm';
  /** The output that the loss takes. The default is the first. */
  output?: string;
  /** For the losses that have classes. The default is 1, and -1 is the last. */
  classAxis?: number;
  /** The default is Adam, at a rate of 0.001. */
  optimizer?: Optimizer;
  maxGradientNorm?: number;
  /** How many steps' mean gradient makes one update. */
  accumulation?: number;
  /** The default is every weight, or with LoRA none. */
  trainable?: readonly string[];
  /** These do not train, whatever else names them. */
  frozen?: readonly string[];
  /** The statistics that a step normalises by. With 'batch' it updates the running ones. The default is as exported. */
  batchNorm?: 'batch' | 'running';
  /** Whether a step drops values. The default is as exported. */
  dropout?: boolean;
  lora?: { rank: number; alpha?: number; targets?: readonly string[] };
  /** For LoRA's first values and the random operators. The default is 0. */
  seed?: number;
}

function names(name: string, list?: readonly string[]): readonly string[] | undefined {
  const isList = Array.isArray(list) && list.every((item) => typeof item === 'string');
  checkKind(name, 'a list of names', isList || list === undefined);
  return list;
}

/** Gives a `dn_layer_mode`. The choices are for training and for inference. */
const mode = (name: string, value: unknown, choices: unknown[]): number =>
  value === undefined ? 0 : 1 + checkChoice(name, value, choices);

function optimizerNumbers(optimizer: Optimizer): number[] {
  const { name, learningRate, weightDecay, momentum, betas, epsilon, ...rest } = optimizer as Record<string, unknown>;
  const code = checkChoice("the optimizer's name", name, OPTIMIZERS);
  refuseRest(`the optimizer "${name}"`, name === 'sgd' ? { betas, epsilon, ...rest } : { momentum, ...rest });
  checkKind('betas', 'two numbers', betas === undefined || (betas as number[])?.length === 2);
  const [beta1, beta2] = (betas ?? []) as number[];
  const reals = { learningRate, momentum, beta1, beta2, epsilon, weightDecay };
  return [code, ...Object.entries(reals).map(([key, value]) => real(key, value))];
}

/** In the order that src/wasm/training.c reads them. */
export function toSettings(options: TrainerOptions): Settings {
  if (typeof options !== 'object' || !options) throw new TypeError('a trainer needs options, with at least a loss');
  if (options.loss === 'causal-lm') return toSettings({ classAxis: -1, ...options, loss: 'cross-entropy' });
  const { loss, output, classAxis, optimizer, maxGradientNorm, accumulation, lora, seed, ...choosing } = options;
  const { trainable, frozen, batchNorm, dropout, precision, memoryLimit, ...loading } = choosing;
  const { executionProviders, logSeverityLevel, externalData, onProgress, signal, cache, ...rest } = loading;
  const { rank, alpha, targets, ...restOfLora } = lora ?? {};
  refuseRest("a trainer's options object", rest);
  refuseRest('lora', restOfLora);
  return [
    names('trainable', trainable),
    names('frozen', frozen),
    names('lora.targets', targets),
    ...optimizerNumbers(optimizer ?? { name: 'adam' }),
    real('maxGradientNorm', maxGradientNorm),
    whole('accumulation', accumulation, 1),
    lora ? checkWhole('lora.rank', rank, 1) : 0,
    real('lora.alpha', alpha),
    whole('seed', seed, 0),
    checkPrecision(precision),
    checkMemoryLimit(memoryLimit),
    mode('batchNorm', batchNorm, ['batch', 'running']),
    mode('dropout', dropout, [true, false]),
    ...lossSettings(loss, { output, classAxis }),
  ];
}
