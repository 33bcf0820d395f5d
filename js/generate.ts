// Text generation: checks the caller's options, and takes tokens from the core until one of them says to stop.
import { type InferenceSession as Common, Tensor } from 'onnxruntime-common';
import { cancellation, nextTask } from './platform.js';
import { checkFeeds, InferenceSession } from './session.js';
import type { Sampling } from './wasm/generator.js';

export interface GenerateOptions {
  /** The inputs that are the same at every step, such as an encoder's output. */
  feeds?: Common.FeedsType;
  /** How many tokens to make at most. By default there is no limit. */
  maxTokens?: number;
  /** Each of these is the last token, if it comes. */
  stopTokens?: Iterable<number | bigint>;
  /** Divides the logits. 0 takes the likeliest token, and is the default unless `topK` or `topP` is set; then 1 is. */
  temperature?: number;
  /** Draw from only this many of the likeliest tokens. */
  topK?: number;
  /** Of those, draw from the fewest likeliest whose probabilities come to this. */
  topP?: number;
  /** Equal seeds give equal draws. By default it is random. */
  seed?: number;
  signal?: AbortSignal;
}

const MOST_INT32 = 2 ** 31 - 1;

function check(name: string, value: number, isValid: boolean, rule: string): void {
  if (typeof value !== 'number' || !isValid) throw new RangeError(`${name} must be ${rule}, not ${String(value)}`);
}

function toTokens(name: string, list: Iterable<number | bigint>): number[] {
  if (typeof list !== 'object' || !list?.[Symbol.iterator]) throw new TypeError(`${name} must be a list of tokens`);
  return Array.from(list, (item) => {
    const token = typeof item === 'bigint' ? Number(item) : item;
    check(
      `each token of ${name}`,
      token,
      Number.isInteger(token) && token >= 0 && token <= MOST_INT32,
      'a whole number from 0',
    );
    return token;
  });
}

function toSampling(options: GenerateOptions): Sampling {
  const draws = options.topK !== undefined || options.topP !== undefined;
  const {
    temperature = Number(draws),
    topK = Infinity,
    topP = 1,
    seed = Math.floor(Math.random() * 2 ** 53),
  } = options;
  check('temperature', temperature, temperature >= 0 && Number.isFinite(temperature), 'a finite number from 0');
  check('topK', topK, topK >= 1 && Math.floor(topK) === topK, 'a whole number from 1');
  check('topP', topP, topP > 0 && topP <= 1, 'above 0 and at most 1');
  check('seed', seed, Number.isSafeInteger(seed), 'an integer');
  return { temperature, topK: topK > MOST_INT32 ? 0 : topK, topP, seed };
}

/** A step on the CPU never waits, so after this long the page is given a turn, in which it may also abort. */
const BUSY_MILLISECONDS = 12;

/**
 * The tokens that follow a prompt, from a decoder with Hugging Face's names for its inputs and outputs. For an
 * encoder-decoder, the prompt is the decoder's start token and the encoder's output goes in `feeds`.
 */
export async function* generate(
  session: InferenceSession,
  prompt: Iterable<number | bigint>,
  options: GenerateOptions = {},
): AsyncGenerator<number, void, undefined> {
  if (!(session instanceof InferenceSession))
    throw new TypeError("generate's first argument must be an InferenceSession");
  const { feeds = {}, maxTokens = Infinity, stopTokens = [], signal } = options;
  const tokens = toTokens('the prompt', prompt);
  const stops = new Set(toTokens('stopTokens', stopTokens));
  if (!tokens.length) throw new RangeError('the prompt must have at least one token');
  check('maxTokens', maxTokens, maxTokens >= 0 && Math.floor(maxTokens) === maxTokens, 'a whole number from 0');

  // biome-ignore lint/complexity/useLiteralKeys: it is private to callers
  const generation = await session['handler'].generate(
    checkFeeds(feeds),
    new Tensor('int32', tokens),
    toSampling(options),
  );
  try {
    let rested = performance.now();
    for (let count = 0; count < maxTokens; count++) {
      if (performance.now() - rested > BUSY_MILLISECONDS) {
        await nextTask();
        rested = performance.now();
      }
      if (signal?.aborted) throw cancellation('generating', signal);
      const token = await generation.next();
      yield token;
      if (stops.has(token)) return;
    }
  } finally {
    await generation.release();
  }
}
