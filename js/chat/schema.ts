// Holds a reply to a JSON Schema. XGrammar is larger than the engine, so this is a module that loads on demand.
import { Validator } from '@cfworker/json-schema';
import type { Tokenizer } from '@huggingface/tokenizers';
import type * as XGrammar from '@mlc-ai/web-xgrammar';
import { checkKind } from '../base/checks.js';
import { failure } from '../base/platform.js';

/** Set by scripts/bundle-chat.mjs. Each instance has a WebAssembly memory of its own, and is freed by being dropped. */
declare function newXGrammar(): typeof XGrammar;

/**
 * How each kind of vocabulary spells a control character. JSON on one line has none, yet XGrammar lets some into a
 * string that has a length or a pattern.
 */
const CONTROLS = { byte_level: /[\u0100-\u011f]/, byte_fallback: /[^ -\u{10ffff}]|^<0x[01].>$/u };

/** Free white space would let a weak model write it without end. */
const ON_ONE_LINE = [false, -1] as const;

/** XGrammar never allows a token that is empty. */
function vocabularyOf(tokenizer: Tokenizer): [texts: string[], kind: string] {
  const isByteLevel = tokenizer.token_to_id('Ġ') !== undefined && tokenizer.token_to_id('▁') === undefined;
  const kind = isByteLevel ? 'byte_level' : 'byte_fallback';
  const added = tokenizer.get_added_tokens_decoder();
  const texts: string[] = [];
  for (const [text, id] of tokenizer.get_vocab(true))
    texts[id] = added.has(id) || CONTROLS[kind].test(text) ? '' : text;
  return [Array.from(texts, (text) => text ?? ''), kind];
}

/** It keeps the grammars that it has compiled. XGrammar aborts on a schema that it refuses, so it is of no use after that. */
export class SchemaCompiler {
  private constructor(
    private readonly library: typeof XGrammar,
    private readonly compiler: XGrammar.GrammarCompiler,
  ) {}

  static async create(tokenizer: Tokenizer, stopTokens: number[]): Promise<SchemaCompiler> {
    const [library, [texts, kind]] = [newXGrammar(), vocabularyOf(tokenizer)];
    const vocabulary = await library.TokenizerInfo.createTokenizerInfo(texts, kind, false, texts.length, stopTokens);
    return new SchemaCompiler(library, await library.GrammarCompiler.createGrammarCompiler(vocabulary));
  }

  async constraint(schema: object): Promise<Constraint> {
    checkKind('schema', 'an object', typeof schema === 'object' && schema && !Array.isArray(schema));
    const text = JSON.stringify(schema);
    const grammar = await this.compiler.compileJSONSchema(text, ...ON_ONE_LINE).catch((cause) => {
      throw failure('cannot use the schema', cause);
    });
    const matcher = await this.library.GrammarMatcher.createGrammarMatcher(grammar).finally(() => grammar.dispose());
    return new Constraint(matcher, new Validator(JSON.parse(text), '2020-12'));
  }
}

/** One for a reply. */
export class Constraint {
  constructor(
    private readonly matcher: XGrammar.GrammarMatcher,
    private readonly validator: Validator,
  ) {}

  /** The logits may go on past the vocabulary, as padding. */
  async mask(logits: Float32Array): Promise<void> {
    const allowed = await this.matcher.getNextTokenBitmask();
    for (let token = 0; token < logits.length; token++) {
      if (!(((allowed[token >> 5] ?? 0) >> (token & 31)) & 1)) logits[token] = -Infinity;
    }
  }

  accept(token: number): void {
    if (!this.matcher.acceptToken(token)) throw new Error('no token is left that the schema allows');
  }

  /** A grammar cannot express every keyword, and XGrammar passes over those such as `uniqueItems`. */
  check(reply: string): void {
    let value: unknown;
    try {
      value = JSON.parse(reply);
    } catch {
      throw new Error('maxTokens or a stop string ended the reply before its JSON was complete');
    }
    const flaw = this.validator.validate(value).errors.at(-1);
    if (flaw) throw failure(`the reply breaks ${flaw.keywordLocation}, which a grammar cannot enforce`, flaw.error);
  }

  release(): void {
    this.matcher.dispose();
  }
}
