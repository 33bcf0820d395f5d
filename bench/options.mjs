// The command lines of the benchmarks.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { parseArgs } from 'node:util';

/** `options` maps a name to its default and its meaning. With --help this lists them, then `more`, and exits. */
export function readOptions(options, more) {
  const entries = Object.entries(options);
  const types = entries.map(([name, [value]]) => [name, { type: typeof value, default: value }]);
  const { values } = parseArgs({ options: { ...Object.fromEntries(types), help: { type: 'boolean' } } });
  if (!values.help) return values;
  for (const [name, [value, meaning]] of entries)
    console.log(`--${name.padEnd(15)}${meaning}${value ? ` (default: ${value})` : ''}`);
  console.log(`\n${more}`);
  process.exit(0);
}

/** The names in a list with commas, each of which must be one of `choices`. */
export function pick(option, list, choices) {
  const unknown = list.split(',').find((name) => !choices.includes(name));
  if (unknown !== undefined) throw new Error(`--${option}: "${unknown}" is not one of ${choices.join(', ')}`);
  return list.split(',');
}

export function count(option, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a count, not "${text}"`);
  return Number(text);
}

export function saveJson(path, results) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `${JSON.stringify(results, null, 2)}\n`);
}
