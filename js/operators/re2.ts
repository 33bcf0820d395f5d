// Reads a regular expression in RE2's syntax, and writes each part as a RegExp with the flag "u" would have it.
import { quoted } from '../base/text.js';

/** `source` is the part as a RegExp. A character is any set that takes one; an anchor takes none. */
export type Part = { source: string } & (
  | { kind: 'character' | 'anchor' }
  | { kind: 'choice'; branches: Part[][] }
  | { kind: 'repeat'; inner: Part; least: number; most: number }
);

const [MAX_LENGTH, MAX_DEPTH, MAX_COUNT] = [10_000, 32, 1000];

/** RE2's \s is narrower than RegExp's. Its \d, \w and \b are the same. */
const SPACE = '\\t\\n\\f\\r ';
const NOT_SPACE = '\\0-\\x08\\v\\x0e-\\x1f!-\\u{10ffff}';
const NAMED_CLASSES: Record<string, string> = {
  alnum: '0-9A-Za-z',
  alpha: 'A-Za-z',
  ascii: '\\0-\\x7f',
  blank: '\\t ',
  cntrl: '\\0-\\x1f\\x7f',
  digit: '0-9',
  graph: '!-~',
  lower: 'a-z',
  print: ' -~',
  punct: '!-\\/:-@\\[-`\\{-~',
  space: '\\t-\\r ',
  upper: 'A-Z',
  word: '\\w',
  xdigit: '0-9A-Fa-f',
};
const CONTROLS: Record<string, string> = { a: '\x07', f: '\f', t: '\t', n: '\n', r: '\r', v: '\v' };

const literal = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
const join = (parts: Part[]): string => parts.map(({ source }) => source).join('');

export class Re2Reader {
  /** RE2's, from a group at the start. */
  readonly flags: string;
  readonly root: Part;
  private at = 0;

  constructor(private readonly pattern: string) {
    if (pattern.length > MAX_LENGTH) throw new Error(`a pattern may have at most ${MAX_LENGTH} characters`);
    this.flags = this.take(/\(\?([ims]+)\)/y)?.[1] ?? '';
    this.root = this.choice(0);
    if (this.at < pattern.length) this.refuse('an unopened group');
  }

  private refuse(what: string): never {
    throw new Error(`the pattern ${quoted(this.pattern)} has ${what}, which is not supported`);
  }

  private take(sticky: RegExp): RegExpExecArray | null {
    sticky.lastIndex = this.at;
    const match = sticky.exec(this.pattern);
    if (match) this.at = sticky.lastIndex;
    return match;
  }

  private choice(depth: number): Part {
    if (depth > MAX_DEPTH) this.refuse(`groups nested more than ${MAX_DEPTH} deep`);
    const branches: Part[][] = [];
    do {
      const branch: Part[] = [];
      while (!this.take(/(?=[|)]|$)/y)) branch.push(this.repeated(this.atom(depth)));
      branches.push(branch);
    } while (this.take(/\|/y));
    return { kind: 'choice', branches, source: `(?:${branches.map(join).join('|')})` };
  }

  private repeated(inner: Part): Part {
    const [whole, sign, first, comma, last] = this.take(/(?:([*+?])|\{(\d+)(,?)(\d*)\})\??/y) ?? [];
    if (!whole) return inner;
    const least = Number(first ?? sign === '+');
    const most = sign === '?' ? 1 : last ? Number(last) : sign || comma ? Infinity : least;
    if (most < least || (most === Infinity ? least : most) > MAX_COUNT)
      this.refuse(`a count that is backward or above ${MAX_COUNT}`);
    return { kind: 'repeat', inner, least, most, source: `(?:${inner.source})${whole}` };
  }

  private atom(depth: number): Part {
    if (this.take(/\((\?:|\?P?<\w+>|(?!\?))/y)) {
      const group = this.choice(depth + 1);
      return this.take(/\)/y) ? group : this.refuse('an unclosed group');
    }
    if (this.take(/\(/y)) this.refuse('a look-around, or flags other than a leading (?ims)');
    if (this.take(/[*+?]|\{\d+,?\d*\}/y)) this.refuse('a repeat of nothing');
    const anchor = this.take(/[$^]|\\[AzbB]/y)?.[0];
    return anchor ? { kind: 'anchor', source: this.anchor(anchor) } : { kind: 'character', source: this.set() };
  }

  /** RE2's lines end with a line feed alone, so RegExp's flag "m" is never set. */
  private anchor(anchor: string): string {
    const ofLines: Record<string, string> = this.flags.includes('m') ? { '^': '(?<![^\\n])', $: '(?![^\\n])' } : {};
    return { '\\A': '^', '\\z': '$', ...ofLines }[anchor] ?? anchor;
  }

  private set(): string {
    if (this.take(/\./y)) return this.flags.includes('s') ? '[^]' : '[^\\n]';
    const opening = this.take(/\[\^?/y)?.[0];
    if (!opening) return `[${this.characterClass() ?? literal(this.character())}]`;
    let members = '';
    do members += this.namedClass() ?? this.characterClass() ?? this.range();
    while (!this.take(/\]/y));
    return `${opening}${members}]`;
  }

  private range(): string {
    const first = literal(this.character());
    return this.take(/-(?!\])/y) ? `${first}-${literal(this.character())}` : first;
  }

  private namedClass(): string | undefined {
    const name = this.take(/\[:(\^?\w+):\]/y)?.[1];
    return name && (Object.hasOwn(NAMED_CLASSES, name) ? NAMED_CLASSES[name] : this.refuse(`the class [:${name}:]`));
  }

  /** A Unicode class with a long name is a script. */
  private characterClass(): string | undefined {
    const [whole, sign, letter, caret, name = letter] = this.take(/\\[dwsDWS]|\\([pP])(?:(\w)|\{(\^?)(\w+)\})/y) ?? [];
    if (!name) return whole === '\\s' ? SPACE : whole === '\\S' ? NOT_SPACE : whole;
    const isScript = name.length > 2 ? name !== 'Any' : name === 'Yi';
    return `\\${(sign === 'p') === !caret ? 'p' : 'P'}{${isScript ? 'Script=' : ''}${name}}`;
  }

  private character(): string {
    const [, octal, long, hex = long] =
      this.take(/\\(?:(0[0-7]{0,2}|[1-7][0-7]{1,2})|x\{([\dA-Fa-f]{1,6})\}|x([\dA-Fa-f]{2}))/y) ?? [];
    if (octal || hex) return String.fromCodePoint(Number.parseInt((octal ?? hex) as string, octal ? 8 : 16));
    const [, slash, character] = this.take(/(\\?)(.)/suy) ?? [];
    if (!character || (character === '\\' && !slash)) this.refuse('an unfinished escape or bracket');
    return slash && /[A-Za-z\d]/.test(character) ? (CONTROLS[character] ?? this.refuse(`\\${character}`)) : character;
  }
}
