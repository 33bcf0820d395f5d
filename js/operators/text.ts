// The operators on text. src/ops/families/text.c has checked their inputs, and src/ops/text has the same in C.
import type { Tensor } from 'onnxruntime-common';
import type { Attributes, Feed, Operator } from '../base/options.js';
import { quoted } from '../base/text.js';
import { Pattern } from './pattern.js';

const strings = (data: string[], dims: readonly number[]): Feed => ({ type: 'string', dims, data });
const textsOf = (tensor: Tensor | undefined): string[] => tensor?.data as string[];
/** A writer may leave out an empty value, or give a list of one as a single. */
const listOf = (value: Attributes[string]): string[] => [value ?? []].flat() as string[];
const numberOf = (value: Attributes[string], fallback: number): number => Number(value ?? fallback);

/** Each string's pieces go along a new axis. */
function padded({ dims }: Tensor, rows: string[][], padding: string): Feed {
  const width = rows.reduce((most, { length }) => Math.max(most, length), 0);
  if (width * rows.length > 2 ** 26) throw new Error(`${rows.length} rows of ${width} strings are more than 2^26`);
  return strings(
    rows.flatMap((row) => Array.from({ length: width }, (_, i) => row[i] ?? padding)),
    [...dims, width],
  );
}

const regexFullMatch: Operator = ([x], { pattern = '' }) => {
  const whole = new Pattern(String(pattern));
  return { type: 'bool', dims: (x as Tensor).dims, data: Uint8Array.from(textsOf(x), (text) => +whole.matches(text)) };
};

const stringConcat: Operator = ([a, b]) =>
  strings(
    textsOf(a).map((text, i) => text + textsOf(b)[i]),
    (a as Tensor).dims,
  );

const stringNormalizer: Operator = ([x], { stopwords, is_case_sensitive, case_change_action: action }) => {
  const fold = (text: string): string => (numberOf(is_case_sensitive, 0) ? text : text.toLowerCase());
  const dropped = new Set(listOf(stopwords).map(fold));
  const kept = textsOf(x)
    .filter((text) => !dropped.size || !dropped.has(fold(text)))
    .map((text) => (action === 'LOWER' ? text.toLowerCase() : action === 'UPPER' ? text.toUpperCase() : text));
  return strings(kept.length ? kept : [''], [...(x as Tensor).dims.slice(0, -1), kept.length || 1]);
};

function splitAt(text: string, delimiter: string, most: number): string[] {
  const pieces = text.split(delimiter);
  return pieces.length > most + 1 ? [...pieces.slice(0, most), pieces.slice(most).join(delimiter)] : pieces;
}

function splitAtSpaces(text: string, most: number): string[] {
  const words = [...text.matchAll(/[^ \t-\r]+/g)];
  const [pieces, last] = [words.slice(0, most).map(([word]) => word), words.at(-1)];
  return last && words.length > most
    ? [...pieces, text.slice(words[most]?.index, last.index + last[0].length)]
    : pieces;
}

const stringSplit: Operator = ([x], { delimiter = '', maxsplit }) => {
  const most = numberOf(maxsplit, -1) < 0 ? Infinity : Number(maxsplit);
  const rows = textsOf(x).map((text) =>
    String(delimiter) ? splitAt(text, String(delimiter), most) : splitAtSpaces(text, most),
  );
  const counts = BigInt64Array.from(rows, ({ length }) => BigInt(length));
  return [padded(x as Tensor, rows, ''), { type: 'int64', dims: (x as Tensor).dims, data: counts }];
};

/** A separator that matches nothing separates nothing. */
function gaps(text: string, separator: Pattern): string[] {
  let start = 0;
  const before = separator.findAll(text, Boolean).map((match) => {
    const gap = text.slice(start, match.index);
    start = match.index + match[0].length;
    return gap;
  });
  return [...before, text.slice(start)];
}

function cutterFor({ tokenexp = '', separators, mincharnum }: Attributes): (text: string) => string[] {
  const [token, listed, least] = [String(tokenexp), listOf(separators), numberOf(mincharnum, 1)];
  const isLongEnough = (text: string): boolean => text.length >= 2 * least || [...text].length >= least;
  if (token === '.' || (listed.length === 1 && !listed[0])) return (text) => [...text].filter(isLongEnough);
  const patterns = (token ? [token] : listed).map((source) => new Pattern(source));
  if (token) return (text) => (patterns[0] as Pattern).findAll(text, isLongEnough).map(([match]) => match);
  return (text) =>
    patterns.reduce(
      (pieces, separator) => pieces.flatMap((piece) => gaps(piece, separator).filter(isLongEnough)),
      [text],
    );
}

const tokenizer: Operator = ([x], attributes) => {
  const rows = textsOf(x).map(cutterFor(attributes));
  const isMarked = numberOf(attributes.mark, 0) && rows.some(({ length }) => length);
  return padded(
    x as Tensor,
    isMarked ? rows.map((row) => ['\x02', ...row, '\x03']) : rows,
    String(attributes.pad_value ?? ''),
  );
};

/** As C's "%.8g", which onnxruntime uses. */
function formatNumber(number: number | bigint): string {
  if (typeof number === 'bigint' || Number.isNaN(number)) return String(number);
  const sign = number < 0 || Object.is(number, -0) ? '-' : '';
  if (!Number.isFinite(number)) return `${sign}INF`;
  const [digits, power] = Math.abs(number).toExponential(7).split('e').map(Number) as [number, number];
  if (power >= -4 && power < 8) return sign + Number(`${digits}e${power}`);
  return `${sign}${digits}e${power < 0 ? '-' : '+'}${String(Math.abs(power)).padStart(2, '0')}`;
}

/** An integer may have a fraction, which is dropped. */
function parseNumber(text: string, type: string): number | bigint {
  const [, sign, word] = /^([+-]?)(inf|infinity|nan)$/i.exec(text.trim()) ?? [];
  if (type.startsWith('float')) {
    if (word) return /^n/i.test(word) ? Number.NaN : Number(`${sign}Infinity`);
    if (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text.trim())) return Number(text);
  } else {
    const digits = /^([+-]?\d{1,40})(\.\d*)?$/.exec(text.trim())?.[1];
    const whole = BigInt(digits ?? 0);
    if (digits && whole === (type === 'int64' ? BigInt.asIntN : BigInt.asUintN)(64, whole)) return whole;
  }
  throw new Error(`${quoted(text)} cannot be read as ${type}`);
}

const cast: Operator = (inputs) => {
  const [{ data, dims }, like] = inputs as [Tensor, Tensor];
  if (like.type === 'string') return strings(Array.from(data as Float64Array, formatNumber), dims);
  const numbers = (data as string[]).map((text) => parseNumber(text, like.type));
  return { type: like.type, dims, data: new (like.data.constructor as Float64ArrayConstructor)(numbers as number[]) };
};

export const TEXT_OPERATORS: ReadonlyMap<string, Operator> = new Map([
  ['Cast', cast],
  ['RegexFullMatch', regexFullMatch],
  ['StringConcat', stringConcat],
  ['StringNormalizer', stringNormalizer],
  ['StringSplit', stringSplit],
  ['Tokenizer', tokenizer],
]);
