// The options of `generate`. Those that shape the choice of a token are checked here, and put in the core's terms.
import { Tensor } from 'onnxruntime-common';
import { checkKind, checkNumber, checkReal, checkWhole, refuseRest } from '../base/checks.js';
import type { Feeds } from '../base/options.js';
import type { Sampling } from '../host/generator.js';
import type { GenerationContext } from './context.js';
import { type Embedder, toToken } from './prompt.js';

export interface GenerateOptions {
  /** The inputs that are the same at every step, such as an encoder's output. */
  feeds?: Feeds;
  /** Keeps the caches for the next call, and gives this one those of the tokens that it shares with the last. */
  context?: GenerationContext;
  /** For a model that takes `inputs_embeds`. */
  embed?: Embedder;
  /** How many tokens to make at most. By default there is no limit. */
  maxTokens?: number;
  /** Each of these is the last token, if it comes. */
  stopTokens?: Iterable<number | bigint>;
  /** May change the logits in place, after the penalties and before the temperature. The tokens include the prompt. */
  processLogits?: (logits: Float32Array, tokensSoFar: number[]) => unknown;
  signal?: AbortSignal;
  /** Numbers to add to the logits of some tokens. -Infinity forbids one. */
  logitBias?: Readonly<Record<number, number>> | ReadonlyMap<number | bigint, number>;
  /** Divides the positive logits, and multiplies the negative ones, of the prompt's tokens and those made. */
  repetitionPenalty?: number;
  /** Is taken from the logit of each token that this call has made. */
  presencePenalty?: number;
  /** The same, once for each time. */
  frequencyPenalty?: number;
  /** Divides the logits. 0 takes the likeliest token, and is the default unless `topK`, `topP` or `minP` is set; then 1 is. */
  temperature?: number;
  /** Draw from only this many of the likeliest tokens. */
  topK?: number;
  /** Of those, draw from the fewest likeliest whose probabilities come to this. */
  topP?: number;
  /** Of those, draw from the ones whose probability is at least this share of the likeliest's. */
  minP?: number;
  /** Equal seeds give equal draws. By default it is random. */
  seed?: number;
}

const MAX_LOG_PROBS = 256;

const checkFinite = (name: string, value: unknown): number =>
  checkNumber(name, value, 'a finite number', Number.isFinite);

/** @internal */
export function toBias(bias: GenerateOptions['logitBias'] = {}): Tensor | undefined {
  checkKind(
    'logitBias',
    'an object or a Map from tokens to numbers',
    typeof bias === 'object' && bias && !Array.isArray(bias),
  );
  const entries: [unknown, unknown][] =
    Symbol.iterator in bias
      ? [...bias]
      : Object.entries(bias).map(([key, value]) => [/^\d+$/.test(key) ? +key : key, value]);
  const pairs = entries.flatMap(([token, value]) => [
    toToken('logitBias', token),
    checkNumber('each value of logitBias', value, 'a finite number or -Infinity', (real) => real < Infinity),
  ]);
  return pairs.length ? new Tensor('float64', pairs) : undefined;
}

/** @internal The core has 0 for each step that is left out. */
export function toSampling(options: GenerateOptions, logProbs: unknown, showsLogits: boolean): Sampling {
  const {
    temperature = Number((options.topK ?? options.topP ?? options.minP) !== undefined),
    topK = Infinity,
    topP = 1,
    minP = 0,
    repetitionPenalty = 1,
    presencePenalty = 0,
    frequencyPenalty = 0,
    seed = Math.floor(Math.random() * 2 ** 53),
    ...rest
  } = options;
  refuseRest("generate's options object", rest);
  checkNumber('repetitionPenalty', repetitionPenalty, 'a finite number above 0', (real) => real > 0 && real < Infinity);
  return {
    temperature: checkReal('temperature', temperature),
    topK: checkWhole('topK', topK, 1, Infinity) < 2 ** 31 ? topK : 0,
    topP: checkNumber('topP', topP, 'above 0 and at most 1', (share) => share > 0 && share <= 1) % 1,
    minP: checkNumber('minP', minP, 'from 0 to 1', (share) => share >= 0 && share <= 1),
    repetitionPenalty: repetitionPenalty === 1 ? 0 : repetitionPenalty,
    presencePenalty: checkFinite('presencePenalty', presencePenalty),
    frequencyPenalty: checkFinite('frequencyPenalty', frequencyPenalty),
    seed: checkNumber('seed', seed, 'an integer', Number.isSafeInteger),
    logProbCount: logProbs === undefined ? 0 : 1 + checkWhole('logProbs', logProbs, 0, MAX_LOG_PROBS),
    showsLogits,
  };
}
