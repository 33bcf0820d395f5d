// RE2 takes linear time, but RegExp backtracks and cannot be stopped. So before each string, the number of paths
// that RegExp could try is bounded from above, and a string past the limit is refused.
//
// Paths multiply along a branch and add across branches. A repeat of one character has as many as the longest run of
// that character in the string. A repeat of a group raises the group's paths to the power of the count, unless a
// delimiter fixes where each round ends, as in \w+(?:-\w+)*.
import { quoted } from '../base/text.js';
import { type Part, Re2Reader } from './re2.js';

const MAX_STEPS = 2 ** 30;

type Repeat = Extract<Part, { kind: 'repeat' }>;

const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);
const isCharacter = (part: Part | undefined): part is Part => part?.kind === 'character';

function charactersIn(part: Part): string[] {
  if (part.kind === 'choice') return part.branches.flat().flatMap(charactersIn);
  return part.kind === 'repeat' ? charactersIn(part.inner) : isCharacter(part) ? [part.source] : [];
}

/** The bounds for one string. */
class Paths {
  private readonly runs = new Map<string, number>();

  constructor(
    private readonly text: string,
    private readonly compile: (source: string) => RegExp,
  ) {}

  /** Nothing after the last part of a search can fail, so that is never tried again if it is a plain repeat. */
  through(part: Part, endsSearch = false): number {
    if (part.kind === 'repeat') return endsSearch && isCharacter(part.inner) ? 1 : this.throughRepeat(part);
    if (part.kind !== 'choice') return 1;
    const counts = part.branches.map((branch) =>
      branch.reduce((count, each, i) => count * this.through(each, endsSearch && i === branch.length - 1), 1),
    );
    return this.startApart(part.branches) ? Math.max(...counts) : sum(counts);
  }

  private throughRepeat({ inner, least, most }: Repeat): number {
    const rounds = Math.min(most, Math.max(least, this.longestRun(charactersIn(inner).join('|') || '[]')));
    const each = this.through(inner);
    return (rounds - least + 1) * (this.isDelimited(inner) ? each : each ** rounds);
  }

  private longestRun(character: string): number {
    let longest = this.runs.get(character);
    if (longest !== undefined) return longest;
    longest = 0;
    const isOneSet = !character.includes('|');
    // Each character is matched apart where there are several sets, since a repeat of those could itself backtrack.
    let [start, end] = [0, 0];
    for (const { 0: run, index } of this.text.matchAll(this.compile(isOneSet ? `${character}+` : character))) {
      [start, end] = [index === end ? start : index, index + run.length];
      longest = Math.max(longest, end - start);
    }
    this.runs.set(character, longest);
    return longest;
  }

  private overlap(a: Part, b: Part): boolean {
    return this.text.search(this.compile(`(?=${a.source})${b.source}`)) >= 0;
  }

  private startApart(branches: Part[][]): boolean {
    const firsts = branches.map(([first]) => first);
    if (firsts.length < 2 || firsts.length > 16 || !firsts.every(isCharacter)) return false;
    return firsts.every((a, i) => firsts.slice(0, i).every((b) => !this.overlap(a, b)));
  }

  /** Whether a group is a repeat of one character beside another character, which is never the same. */
  private isDelimited(group: Part): boolean {
    const [parts = [], other] = group.kind === 'choice' ? group.branches : [];
    const [delimiter, run] = isCharacter(parts[0]) ? parts : [parts[1], parts[0]];
    if (other || parts.length !== 2 || !isCharacter(delimiter) || run?.kind !== 'repeat') return false;
    return isCharacter(run.inner) && !this.overlap(delimiter, run.inner);
  }
}

export class Pattern {
  private readonly reader: Re2Reader;
  private readonly compiled = new Map<string, RegExp>();

  constructor(private readonly source: string) {
    this.reader = new Re2Reader(source);
    try {
      this.compile(this.reader.root.source);
    } catch (cause) {
      throw new Error(`the pattern ${quoted(source)} has a backward range or an unknown Unicode class`, { cause });
    }
  }

  matches(text: string): boolean {
    this.checkCost(text, false);
    return text.search(this.compile(`^${this.reader.root.source}$`)) === 0;
  }

  /** After a match that is not `wanted`, the search goes on from its second character. */
  findAll(text: string, isWanted: (match: string) => boolean): RegExpExecArray[] {
    this.checkCost(text, true);
    const search = this.compile(this.reader.root.source);
    const found: RegExpExecArray[] = [];
    search.lastIndex = 0;
    for (let match = search.exec(text); match; match = search.exec(text)) {
      if (isWanted(match[0])) found.push(match);
      else search.lastIndex = match.index + ((text.codePointAt(match.index) ?? 0) > 0xffff ? 2 : 1);
    }
    return found;
  }

  private readonly compile = (source: string): RegExp => {
    if (!this.compiled.has(source))
      this.compiled.set(source, new RegExp(source, this.reader.flags.includes('i') ? 'giu' : 'gu'));
    return this.compiled.get(source) as RegExp;
  };

  /** A search starts at every character. */
  private checkCost(text: string, isSearch: boolean): void {
    const paths = new Paths(text, this.compile).through(this.reader.root, isSearch);
    if (paths * (isSearch ? text.length : 1) <= MAX_STEPS) return;
    throw new Error(
      `the pattern ${quoted(this.source)} could backtrack along more than 2^30 paths in a string of ${text.length} characters`,
    );
  }
}
