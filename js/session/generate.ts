// Text generation: checks the caller's options, and answers the core's events until a token says to stop.
import { Tensor } from 'onnxruntime-common';
import { checkKind, checkSignal, checkWhole } from '../base/checks.js';
import { pacer } from '../base/platform.js';
import { EMBEDDINGS, type Generation, type GeneratorEvent, LOGITS, type Reply, TOKEN } from '../host/generator.js';
import { GenerationContext } from './context.js';
import { type GenerateOptions, toBias, toSampling } from './generate-options.js';
import { checkList, type Prompt, Sequence, toToken } from './prompt.js';
import { checkFeeds, InferenceSession } from './session.js';

/** A token, and the natural logarithm of its probability in the distribution that was drawn from. */
export interface ScoredToken {
  token: number;
  logProb: number;
  /** As many of the likeliest tokens as `logProbs` asks for, best first, but none that could not be drawn. */
  likeliest: { token: number; logProb: number }[];
}

type Options = GenerateOptions & { logProbs?: number };

function checkOptions(session: InferenceSession, sequence: Sequence, { context, embed, processLogits }: Options): void {
  const isOwnContext = context instanceof GenerationContext && context.session === session;
  checkKind('context', 'a GenerationContext of the same session', context === undefined || isOwnContext);
  checkKind('processLogits', 'a function', processLogits === undefined || typeof processLogits === 'function');
  const isEmbedder = typeof embed === 'function' || embed instanceof InferenceSession;
  checkKind('embed', 'an InferenceSession or a function', embed === undefined || isEmbedder);
  const takesTokens = session.inputNames.some((name) => /^(decoder_)?input_ids$/.test(name));
  if (takesTokens && (embed || sequence.hasRows))
    throw new TypeError('embeddings are for a model that takes "inputs_embeds" in the place of "input_ids"');
}

function start(session: InferenceSession, sequence: Sequence, options: Options): Promise<Generation> {
  checkOptions(session, sequence, options);
  const { feeds = {}, context, logitBias, logProbs, processLogits, ...others } = options;
  const { embed, maxTokens, stopTokens, signal, ...choices } = others;
  const sampling = toSampling(choices, logProbs, !!processLogits);
  const tensors = {
    prompt: new Tensor('int32', sequence.tokens),
    positions: sequence.positions,
    bias: toBias(logitBias),
  };
  // biome-ignore lint/complexity/useLiteralKeys: it is private to callers
  return session['handler'].generate(checkFeeds(feeds), tensors, sampling, context?.core());
}

async function replyTo(
  { kind, cached, count, reals }: GeneratorEvent,
  sequence: Sequence,
  options: Options,
): Promise<Reply> {
  if (kind === EMBEDDINGS) return { embeddings: await sequence.embeddings(cached, cached + count, options.embed) };
  if (kind !== LOGITS) return {};
  await options.processLogits?.(new Float32Array(reals), [...sequence.tokens]);
  return { logits: reals };
}

function scored({ tokens, reals }: GeneratorEvent): ScoredToken {
  const logProbs = new Float32Array(reals);
  const [chosen, ...likeliest] = Array.from(new Int32Array(tokens), (token, i) => ({
    token,
    logProb: logProbs[i] as number,
  }));
  return { ...(chosen as ScoredToken), likeliest: likeliest.filter(({ logProb }) => logProb > -Infinity) };
}

/** With `logProbs`, each token comes with its log-probability, and with those of that many of the likeliest. */
export function generate(
  session: InferenceSession,
  prompt: Prompt,
  options: GenerateOptions & { logProbs: number },
): AsyncGenerator<ScoredToken, void, undefined>;
/**
 * The tokens that follow a prompt, from a decoder with Hugging Face's names for its inputs and outputs. For an
 * encoder-decoder, the prompt is the decoder's start token and the encoder's output goes in `feeds`.
 */
export function generate(
  session: InferenceSession,
  prompt: Prompt,
  options?: GenerateOptions,
): AsyncGenerator<number, void, undefined>;
export async function* generate(
  session: InferenceSession,
  prompt: Prompt,
  options: Options = {},
): AsyncGenerator<number | ScoredToken, void, undefined> {
  checkKind("generate's first argument", 'an InferenceSession', session instanceof InferenceSession);
  const { context, maxTokens = Infinity, stopTokens = [], logProbs, signal } = options;
  checkList('stopTokens', stopTokens);
  const stops = new Set(Array.from(stopTokens, (item) => toToken('stopTokens', item)));
  checkWhole('maxTokens', maxTokens, 0, Infinity);
  const sequence = new Sequence(prompt);

  const generation = await start(session, sequence, options);
  try {
    // A step on the CPU never waits, so without a rest the signal could not fire.
    const rest = pacer();
    for (let count = 0, reply: Reply = {}; count < maxTokens; ) {
      await rest();
      checkSignal('generating', signal);
      const event = await generation.next({ ...reply, left: maxTokens - count });
      if (event.kind !== EMBEDDINGS) context?.hold(sequence.tokens, event.cached);
      reply = await replyTo(event, sequence, options);
      if (event.kind !== TOKEN) continue;

      const token = new Int32Array(event.tokens)[0] as number;
      sequence.tokens.push(token);
      count++;
      yield logProbs === undefined ? token : scored(event);
      if (stops.has(token)) return;
    }
  } finally {
    await generation.release();
  }
}
