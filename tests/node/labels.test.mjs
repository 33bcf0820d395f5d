// Label files, as people save them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { build } from 'esbuild';

const { outputFiles } = await build({
  entryPoints: ['js/cli/labels.ts'],
  bundle: true,
  platform: 'node',
  format: 'esm',
  write: false,
});
const { readLabels } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

const NAMES = ['tench, Tinca tinca', "potter's wheel", 'café (1: "small")'];
const [lines, entries] = [NAMES.join('\n'), [...NAMES.entries()]];
const PYTHON = `{0: 'tench, Tinca tinca',\n 2: 'café (1: "small")',\n 1: "potter's wheel"}`;

const quote = (name) => `"${name.replaceAll('"', '""')}"`;
const table = (row, order = entries) => order.map(([i, name]) => row(i, quote(name), name)).join('\r\n');

const FORMS = {
  text: `${lines}\n\n`,
  'CRLF and a byte-order mark': `\ufeff${NAMES.join('\r\n')}\r\n`,
  'UTF-16': Buffer.from(`\ufeff${lines}`, 'utf16le'),
  'Windows-1252': Buffer.from(lines, 'latin1'),
  'numbered lines': entries.map(([i, name]) => `${i}: ${name}`).join('\n'),
  'WordNet ids': NAMES.map((name) => `n01440764 ${name}`).join('\n'),
  'rows numbered from one': table((i, _, name) => `${i + 1},${name}`),
  'rows out of order': table((i, quoted) => `"${i}",${quoted}`, entries.toReversed()),
  'numbers and spaces': table((i, _, name) => `${i} ${name}`),
  'numbers as reals': table((i, quoted) => `${i ? `${i}.0` : '0E+00'},${quoted}`),
  'a header': `id,name\n${table((i, quoted) => `${i},${quoted}`)}`,
  'a title, semicolons and empty rows': `Classes;;\n;;\nColour;Name;ID\n${table((i, quoted) => `red;${quoted};${i}\n;;`)}`,
  'tabs, with the number last': table((i, _, name) => `${name}\t${i}`),
  'one column with a heading': `Label\n${table((_, quoted) => quoted)}`,
  'a JSON list': `\ufeff${JSON.stringify(NAMES, null, 1)}`,
  'a JSON map': JSON.stringify({ ...NAMES }),
  'a map to numbers': JSON.stringify(Object.fromEntries(entries.map(([i, name]) => [name, i]).reverse())),
  "Keras's pairs": JSON.stringify({ ...NAMES.map((name) => ['n01440764', name]) }),
  'a config.json': JSON.stringify({ size: 3, id2label: { ...NAMES } }),
  'a Python dict': PYTHON.replaceAll('\n', '\r\n'),
  'a Python assignment': `names = [u'tench, Tinca tinca', 'potter\\'s wheel', 'caf\\xe9 (1: "small")',]`,
};

for (const [form, file] of Object.entries(FORMS))
  test(`labels as ${form}`, () => assert.deepEqual(readLabels(Buffer.from(file), NAMES.length), NAMES));

test('labels that only look like another form', () => {
  for (const names of [
    ['0', '1'],
    ['[PAD]', 'a'],
    ['1 euro', '2 euros'],
    ['0.5', '1.5'],
    ['0 stars', '1 star'],
    ['10 cents', '1 euro'],
    ['label', 'bottle'],
    ['4:3', '16:9'],
    ['12" record', '"single'],
  ])
    assert.deepEqual(readLabels(Buffer.from(names.join('\n'))), names);
  assert.deepEqual(readLabels(Buffer.from('{"0": 5, "1": 7}')), ['5', '7']);
});

test('labels with a gap, or cut off, are refused', () => {
  assert.throws(() => readLabels(Buffer.from("{1: 'a', 2: 'b'}")), /class 0 has no name/);
  assert.throws(() => readLabels(Buffer.from('["a", "b"')), /end of input/);
  assert.throws(() => readLabels(Buffer.from('0,a\n2,b')), /class 1 has no name/);
  assert.throws(() => readLabels(Buffer.from('0,a\n1,b\n1,c')), /class 1 is named twice/);
  assert.throws(() => readLabels(Buffer.from('0,a\n1,b\n,c')), /",c" has no class number/);
  assert.throws(() => readLabels(Buffer.from(' \n')), /no labels/);
});
