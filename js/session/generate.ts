// Text generation: checks the caller's options, and takes tokens from the core until one of them says to stop.
import { Tensor } from 'onnxruntime-common';
import { checkKind, checkNumber, checkReal, checkSignal, checkWhole, refuseRest } from '../base/checks.js';
import type { Feeds } from '../base/options.js';
import { pacer } from '../base/platform.js';
import type { Sampling } from '../host/generator.js';
import { checkFeeds, InferenceSession } from './session.js';

export interface GenerateOptions {
  /** The inputs that are the same at every step, such as an encoder's output. */
  feeds?: Feeds;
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

function toTokens(name: string, list: Iterable<number | bigint>): number[] {
  checkKind(name, 'a list of tokens', typeof list === 'object' && list?.[Symbol.iterator]);
  return Array.from(list, (item) =>
    checkWhole(`each token of ${name}`, typeof item === 'bigint' ? Number(item) : item, 0),
  );
}

function toSampling(options: Partial<Sampling>): Sampling {
  const draws = options.topK !== undefined || options.topP !== undefined;
  const {
    temperature = Number(draws),
    topK = Infinity,
    topP = 1,
    seed = Math.floor(Math.random() * 2 ** 53),
    ...rest
  } = options;
  refuseRest("generate's options object", rest);
  return {
    temperature: checkReal('temperature', temperature),
    topK: checkWhole('topK', topK, 1, Infinity) < 2 ** 31 ? topK : 0,
    topP: checkNumber('topP', topP, 'above 0 and at most 1', (share) => share > 0 && share <= 1),
    seed: checkNumber('seed', seed, 'an integer', Number.isSafeInteger),
  };
}

/**
 * The tokens that follow a prompt, from a decoder with Hugging Face's names for its inputs and outputs. For an
 * encoder-decoder, the prompt is the decoder's start token and the encoder's output goes in `feeds`.
 */
export async function* generate(
  session: InferenceSession,
  prompt: Iterable<number | bigint>,
  options: GenerateOptions = {},
): AsyncGenerator<number, void, undefined> {
  checkKind("generate's first argument", 'an InferenceSession', session instanceof InferenceSession);
  const { feeds = {}, maxTokens = Infinity, stopTokens = [], signal, ...sampling } = options;
  const tokens = toTokens('the prompt', prompt);
  const stops = new Set(toTokens('stopTokens', stopTokens));
  if (!tokens.length) throw new RangeError('the prompt must have at least one token');
  checkWhole('maxTokens', maxTokens, 0, Infinity);

  // biome-ignore lint/complexity/useLiteralKeys: it is private to callers
  const generation = await session['handler'].generate(
    checkFeeds(feeds),
    new Tensor('int32', tokens),
    toSampling(sampling),
  );
  try {
    // A step on the CPU never waits, so without a rest the signal could not fire.
    const rest = pacer();
    for (let count = 0; count < maxTokens; count++) {
      await rest();
      checkSignal('generating', signal);
      const token = await generation.next();
      yield token;
      if (stops.has(token)) return;
    }
  } finally {
    await generation.release();
  }
}
