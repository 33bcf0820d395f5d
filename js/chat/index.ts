// `dunlin/chat`: messages in, text out. It stands on the package's public API, and the core knows nothing of it.
import { Tokenizer } from '@huggingface/tokenizers';
import { checkKind, checkWhole, refuseRest } from '../base/checks.js';
import { failure } from '../base/platform.js';
import { classOf } from '../base/sources.js';
import { type GenerateOptions, GenerationContext, generate, InferenceSession } from '../index.js';
import { type ModelConfig, readConfig } from './config.js';
import { Folder, isAbsent } from './folder.js';
import type { ChatOptions, Message, ReplyOptions, ReplyReport } from './options.js';
import type { Constraint, SchemaCompiler } from './schema.js';
import { ChatTemplate, type TokenizerConfig, textOf } from './template.js';
import { Detokenizer, StopStrings } from './text.js';

export type { ChatOptions, Message, ReplyOptions, ReplyReport };

async function readTokenizer(folder: Folder, config: TokenizerConfig): Promise<Tokenizer> {
  const description = await folder.requiredJson<object>('tokenizer.json');
  try {
    return new Tokenizer(description, config);
  } catch (cause) {
    throw failure(`cannot use ${folder.address('tokenizer.json')}`, cause);
  }
}

async function openSession(file: URL, options: InferenceSession.SessionOptions): Promise<InferenceSession> {
  return InferenceSession.create(file, { executionProviders: ['auto'], ...options }).catch((cause) => {
    if (!isAbsent(cause)) throw cause;
    throw new Error(`${cause.message}. The "file" option chooses another .onnx file in the folder`, { cause });
  });
}

/** A language model with its tokenizer and template. The conversation is the caller's, and is never changed. */
export class Chat {
  /** The most tokens that a conversation may have. */
  readonly maxLength: number;
  /** Of the latest reply. It is kept up to date as the text comes. */
  report: ReplyReport | undefined;

  private readonly context: GenerationContext;
  private schemas: SchemaCompiler | undefined;

  private constructor(
    readonly session: InferenceSession,
    private readonly config: ModelConfig,
    private readonly tokenizer: Tokenizer,
    private readonly template: ChatTemplate,
  ) {
    this.maxLength = config.maxLength;
    this.context = new GenerationContext(session);
  }

  /** `model` is a folder's URL or path, or a name on Hugging Face, which has the form "owner/name". */
  static async create(model: string | URL, options: ChatOptions = {}): Promise<Chat> {
    checkKind('the model', 'a folder or a name on Hugging Face', typeof model === 'string' || classOf(model) === 'URL');
    const { file, cache = true, ...sessionOptions } = options;
    const folder = new Folder(model, cache, options.signal ?? new AbortController().signal);
    const tokenizerConfig = await folder.requiredJson<TokenizerConfig>('tokenizer_config.json');
    const template = await ChatTemplate.read(folder, tokenizerConfig);
    const config = await readConfig(folder);
    const tokenizer = await readTokenizer(folder, tokenizerConfig);
    await folder.finish();

    // A model's configuration may name only the end of a document, where its tokenizer's has the end of a turn.
    const endOfTurn = tokenizer.token_to_id(textOf(tokenizerConfig.eos_token) ?? '');
    config.stopTokens = [...new Set([...config.stopTokens, ...(endOfTurn === undefined ? [] : [endOfTurn])])];
    const session = await openSession(folder.address(file ?? config.file), { ...sessionOptions, cache });
    return new Chat(session, config, tokenizer, template);
  }

  /** The assistant's next turn, in pieces. Whatever the messages share with the last call's is not computed again. */
  async *reply(messages: readonly Message[], options: ReplyOptions = {}): AsyncGenerator<string, void, undefined> {
    const { stop, schema, templateVariables, ...generating } = options;
    const { context, stopTokens, logProbs }: GenerateOptions & { logProbs?: unknown } = generating;
    refuseRest("reply's options object", { context, stopTokens, logProbs });
    const stops = new StopStrings(stop);
    const { ids } = this.tokenizer.encode(this.template.render(messages, templateVariables), {
      add_special_tokens: false, // the template has written them
    });
    const report: ReplyReport = { promptTokens: ids.length, completionTokens: 0 };
    this.report = report;
    const constraint = schema === undefined ? undefined : await this.constraintFor(schema);
    try {
      let whole = '';
      for await (const piece of this.pieces(this.tokens(ids, generating, report, constraint), stops, report)) {
        whole += piece;
        if (piece) yield piece;
      }
      constraint?.check(whole);
    } finally {
      constraint?.release();
    }
  }

  async release(): Promise<void> {
    this.schemas = undefined;
    await this.context.release();
    await this.session.release();
  }

  private async constraintFor(schema: object): Promise<Constraint> {
    const { SchemaCompiler } = await import('./schema.js');
    const compiler = this.schemas ?? (await SchemaCompiler.create(this.tokenizer, this.config.stopTokens));
    this.schemas = undefined;
    const constraint = await compiler.constraint(schema);
    this.schemas = compiler;
    return constraint;
  }

  /** The reply's tokens, without the one that ends it. */
  private async *tokens(
    prompt: number[],
    { maxTokens = Infinity, processLogits, ...options }: GenerateOptions,
    report: ReplyReport,
    constraint?: Constraint,
  ): AsyncGenerator<number> {
    const room = this.maxLength - prompt.length;
    if (room <= 0) throw this.tooLong(`the conversation has ${prompt.length} tokens`);
    const constrained: typeof processLogits = async (logits, tokens) => {
      await processLogits?.(logits, tokens);
      await constraint?.mask(logits);
    };
    for await (const token of generate(this.session, prompt, {
      ...this.config.sampling,
      ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
      context: this.context,
      maxTokens: Math.min(checkWhole('maxTokens', maxTokens, 0, Infinity), room),
      processLogits: constraint ? constrained : processLogits,
    })) {
      report.completionTokens++;
      if (this.config.stopTokens.includes(token)) {
        report.finishReason = 'stop';
        return;
      }
      constraint?.accept(token);
      yield token;
    }
    if (room < maxTokens) throw this.tooLong('the reply has filled the conversation');
    report.finishReason = 'length';
  }

  private async *pieces(
    tokens: AsyncIterable<number>,
    stops: StopStrings,
    report: ReplyReport,
  ): AsyncGenerator<string> {
    const detokenizer = new Detokenizer(this.tokenizer);
    for await (const token of tokens) {
      yield stops.push(detokenizer.push(token));
      if (stops.isMet) break;
    }
    if (!stops.isMet) yield stops.push(detokenizer.flush()) + stops.flush();
    if (stops.isMet) report.finishReason = 'stop';
  }

  private tooLong(what: string): RangeError {
    return new RangeError(`${what}, and this model takes ${this.maxLength} tokens in all. Leave out earlier messages`);
  }
}
