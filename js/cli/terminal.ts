// What the commands print. Reports go to standard output, and progress to standard error if that is a terminal.
import { readFile } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import { Presets, SingleBar } from 'cli-progress';
import { failure } from '../base/platform.js';
import { printable, printableLines } from '../base/text.js';

/** For a message that other programs may have spread over several lines. */
export const oneLine = (text: string): string => printable(text.replace(/\s*\n\s*/g, ' ').trim());

export function table(rows: readonly (readonly (string | number)[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell))));
  const widths: number[] = [];
  for (const row of cells) for (const [i, cell] of row.entries()) widths[i] = Math.max(widths[i] ?? 0, cell.length);
  return cells
    .map((row) =>
      row
        .map((cell, i) => cell.padEnd(widths[i] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

/** JSON has no 64-bit integers, infinities or NaN, so those become text. */
function toJson(_: string, value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
}

/** Prints the data as JSON, or else its paragraphs. */
export function report(asJson: boolean | undefined, data: object, paragraphs: (string | false | undefined)[]): void {
  console.log(printableLines(asJson ? JSON.stringify(data, toJson, 2) : paragraphs.filter(Boolean).join('\n\n')));
}

export type Progress = (doing: string, fraction: number) => void;

export async function withProgress<T>(work: (progress: Progress) => Promise<T>): Promise<T> {
  const bar = new SingleBar(
    { format: '{bar} {doing}', barsize: 24, clearOnComplete: true, linewrap: true },
    Presets.shades_grey,
  );
  bar.start(1, 0, { doing: '' });
  let last = '';
  try {
    return await work((doing, fraction) => {
      bar.update(fraction, { doing: printable(doing) });
      // The work that follows may keep the bar's timer from running.
      if (doing !== last && process.stderr.isTTY) bar.render();
      last = doing;
    });
  } finally {
    bar.stop();
  }
}

/** Node's own messages start with a code, and repeat the call and the path. */
export function plainly(cause: unknown): unknown {
  return getSystemErrorMap().get((cause as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? cause;
}

/** Reads a file that the user has named, and blames it for any failure. */
export async function readAs<T>(path: string, parse: (file: Buffer) => T | Promise<T>): Promise<T> {
  try {
    return await parse(await readFile(path));
  } catch (cause) {
    throw failure(`cannot read ${path}`, plainly(cause));
  }
}
