// Class names, from a file in any of the forms in which people keep them.
import JSON5 from 'json5';
import { fromLines } from './label-table.js';

/** A Python string, or else a number that is a dict's key. */
const PYTHON_TOKEN =
  /\bu?("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(\d+)(?=\s*:)|[()]/g;

function decode(file: Uint8Array): string {
  const marked = { 65534: 'utf-16le', 65279: 'utf-16be' }[((file[0] ?? 0) << 8) | (file[1] ?? 0)];
  try {
    return new TextDecoder(marked ?? 'utf-8', { fatal: true }).decode(file);
  } catch {
    return new TextDecoder('windows-1252').decode(file);
  }
}

/** JSON5 has Python's quotes and trailing commas. It lacks numbers as keys, u'' and tuples. */
function parseLiteral(text: string): unknown {
  const asJson5 = (token: string, marked?: string, plain?: string, key?: string): string =>
    marked ?? plain ?? (key ? `"${key}"` : token === '(' ? '[' : ']');
  return JSON5.parse(text.replace(PYTHON_TOKEN, asJson5));
}

/** Keras gives each class a pair, of its WordNet id and its name. */
function nameIn(entry: unknown, index: number): string {
  const name = Array.isArray(entry) ? entry.at(-1) : entry;
  if (typeof name === 'string' || typeof name === 'number') return String(name);
  throw new Error(entry === undefined ? `class ${index} has no name` : `the name of class ${index} is not text`);
}

/** A list, a map from numbers or to them, or a Hugging Face config.json. */
function fromData(data: object): string[] {
  if (Array.isArray(data)) return data.map(nameIn);
  if ('id2label' in data) return fromData(Object(data.id2label));
  const entries = Object.entries(data);
  const isNumbered = entries.every(([key]) => /^\d+$/.test(key));
  const isReversed = entries.every(([, value]) => Number.isInteger(value) && (!isNumbered || value < entries.length));
  const names = new Map(entries.map(([key, value]) => (isReversed ? [value, key] : [Number(key), value])));
  return entries.map((_, index) => nameIn(names.get(index), index));
}

/** `count` is the model's number of classes, if that is known. */
export function readLabels(file: Uint8Array, count?: number): string[] {
  const text = decode(file);
  // It may be assigned to a name. A line of text may start with a bracket too, as "[PAD]" does.
  const literal = /^(?:\w+\s*=\s*)?(\{.*|\[\s*(?:u?["']|[[(\]]|\d+\s*,).*)$/s.exec(text.trim())?.[1];
  const labels = literal ? fromData(parseLiteral(literal) as object) : fromLines(text, count);
  if (!labels.length) throw new Error('it has no labels');
  return labels;
}
