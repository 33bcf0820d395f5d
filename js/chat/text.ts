// From a stream of tokens to a stream of text.
import type { Tokenizer } from '@huggingface/tokenizers';
import { checkKind } from '../base/checks.js';

/** What a decoder gives for the first bytes of a character. */
const REPLACEMENT = '\ufffd';

/**
 * A token's text depends on its neighbours: a character may take several tokens, and a decoder drops a space at the
 * start. So new tokens are decoded behind the last ones that were given, whose text is then taken off.
 */
export class Detokenizer {
  private given: number[] = [];
  private waiting: number[] = [];

  constructor(private readonly tokenizer: Tokenizer) {}

  push(token: number): string {
    this.waiting.push(token);
    const text = this.flush();
    if (!text || text.endsWith(REPLACEMENT)) return '';
    [this.given, this.waiting] = [this.waiting, []];
    return text;
  }

  /** The text of the tokens that are waiting. */
  flush(): string {
    return this.decode([...this.given, ...this.waiting]).slice(this.decode(this.given).length);
  }

  private decode(tokens: number[]): string {
    return tokens.length ? this.tokenizer.decode(tokens, { clean_up_tokenization_spaces: false }) : '';
  }
}

/** Passes text on, but holds back an end that may be the start of a stop string. */
export class StopStrings {
  isMet = false;
  private held = '';
  private readonly stops: readonly string[];

  constructor(stop: string | readonly string[] = []) {
    this.stops = [stop].flat();
    const areStrings = this.stops.every((each) => typeof each === 'string' && each);
    checkKind('stop', 'a string or a list of them, with none empty', areStrings);
  }

  push(piece: string): string {
    const text = this.held + piece;
    const starts = this.stops.map((stop) => text.indexOf(stop)).filter((start) => start >= 0);
    this.isMet = starts.length > 0;
    const end = this.isMet ? Math.min(...starts) : this.safeLength(text);
    this.held = this.isMet ? '' : text.slice(end);
    return text.slice(0, end);
  }

  flush(): string {
    return this.held;
  }

  private safeLength(text: string): number {
    let end = 0;
    while (end < text.length && !this.stops.some((stop) => stop.startsWith(text.slice(end)))) end++;
    return end;
  }
}
