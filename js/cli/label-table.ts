// Class names from lines of text, or from a table as a spreadsheet saves it.
import { parse } from 'csv-parse/sync';

type Row = string[];

/** Each is tried in turn, until one gives a column of class numbers. */
const DELIMITERS = ['\t', ';', ',', '|', ':', '. ', ') ', ' '];
/** Those that a spreadsheet writes. */
const CELL_DELIMITERS = DELIMITERS.slice(0, 3);
const NUMBER = /^\d+(\.0+|(\.\d+)?E\+\d+)?$/i;
const WORDNET_ID = /^n\d{8}(\s+(?=\S)|$)/;
const NAME_HEADING = /^((class|label|display|category)[ _-]?)?names?$|^(labels?|class(es)?|category|categories)$/i;

const isBlank = (cell: string): boolean => !cell.trim();
const isNumber = (cell = ''): boolean => NUMBER.test(cell.trim());

/** Rows with nothing in them are left out, and so are the empty cells at a row's end. */
function rowsOf(text: string, delimiter: string): Row[] {
  const options = { delimiter, relax_quotes: true, relax_column_count: true, record_delimiter: ['\r\n', '\n', '\r'] };
  let rows: Row[];
  try {
    rows = parse(text, options);
  } catch {
    // A quote that never closes is a part of a name.
    rows = parse(text, { ...options, quote: false });
  }
  return rows
    .map((row) => row.slice(0, row.length - [...row].reverse().findIndex((cell) => !isBlank(cell))))
    .filter((row) => !row.every(isBlank));
}

interface Numbered {
  /** The last row before the numbers start. A title may stand above it. */
  header: Row | undefined;
  rows: Row[];
  column: number;
}

/** The first column in which most rows have a number, and something beside it. */
function findNumbers(all: Row[]): Numbered | undefined {
  const width = all.reduce((most, row) => Math.max(most, row.length), 0);
  for (let column = 0; column < width; column++) {
    const isEntry = (row: Row): boolean => isNumber(row[column]) && row.filter((cell) => !isBlank(cell)).length > 1;
    const start = all.findIndex(isEntry);
    if (2 * all.filter(isEntry).length >= all.length) return { header: all[start - 1], rows: all.slice(start), column };
  }
  return undefined;
}

/** With no heading to choose by, a name is the rest of its row, since "tench, Tinca tinca" is often left unquoted. */
function namesIn({ header, rows, column }: Numbered, delimiter: string): string[] {
  const headings = (header ?? []).map((cell, i) => (i !== column && NAME_HEADING.test(cell.trim()) ? cell : ''));
  const named = [/name/i, /./].map((pattern) => headings.findIndex((cell) => pattern.test(cell))).find((i) => i >= 0);
  const rest = (row: Row): Row => row.filter((cell, i) => i !== column && cell.replace(WORDNET_ID, ''));
  const cellsOf = (row: Row): Row =>
    named === undefined ? rest(row) : row.slice(named, named === headings.length - 1 ? undefined : named + 1);
  return rows.map((row) => cellsOf(row).join(delimiter).trim());
}

/** The numbers start at 0 or 1, and come in any order. */
function inOrder(table: Numbered, delimiter: string): string[] {
  const [names, byNumber] = [namesIn(table, delimiter), new Map<number, string>()];
  for (const [i, row] of table.rows.entries()) {
    const number = Number(row[table.column]);
    if (!isNumber(row[table.column])) throw new Error(`the row "${row.join(delimiter)}" has no class number`);
    if (byNumber.has(number)) throw new Error(`class ${number} is named twice`);
    byNumber.set(number, names[i] as string);
  }
  const first = byNumber.has(0) ? 0 : 1;
  return names.map((_, i) => {
    const name = byNumber.get(first + i);
    if (!name) throw new Error(`class ${first + i} has no name`);
    return name;
  });
}

/** Spaces and colons also occur inside names, such as "10 cents", "1 star" and "16:9". */
function isNumbering({ rows, column, header }: Numbered, delimiter: string): boolean {
  if (CELL_DELIMITERS.includes(delimiter)) return true;
  const numbers = rows.map((row) => Number(row[column])).sort((a, b) => a - b);
  const isRun = (numbers[0] as number) <= 1 && numbers.every((number, i) => number === (numbers[0] as number) + i);
  const units = new Set(rows.map((row) => row.slice(1).join().replace(/s$/, '')));
  const isHeaded = !header || header.some((cell) => NAME_HEADING.test(cell.trim()));
  return column === 0 && isRun && isHeaded && (delimiter !== ' ' || units.size > 1);
}

/** A spreadsheet of one column quotes some names, and may leave separators after them. */
function plainLines(text: string): string[] {
  const column = CELL_DELIMITERS.map((delimiter) => rowsOf(text, delimiter)).filter((rows) =>
    rows.every((row) => row.length === 1),
  );
  const shortest = column.map((rows) => rows.flat()).sort((a, b) => a.join().length - b.join().length)[0];
  return (shortest ?? text.split(/[\r\n]/)).map((line) => line.trim()).filter(Boolean);
}

/** A first line is only taken for a heading if it looks like one, and the model has one class fewer than there are lines. */
export function fromLines(text: string, count?: number): string[] {
  for (const delimiter of DELIMITERS) {
    const table = findNumbers(rowsOf(text, delimiter));
    if (table && isNumbering(table, delimiter))
      return inOrder(table, delimiter).map((name) => name.replace(WORDNET_ID, ''));
  }
  const lines = plainLines(text);
  const hasHeading = lines.length - 1 === count && NAME_HEADING.test(lines[0] as string);
  return lines.slice(Number(hasHeading)).map((name) => name.replace(WORDNET_ID, '') || name);
}
