// Label files, as people save them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { build } from 'esbuild';

const { outputFiles } = await build({ entryPoints: ['js/cli/labels.ts'], bundle: true, format: 'esm', write: false });
const { readLabels } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

const NAMES = ['tench, Tinca tinca', "potter's wheel", 'café (1: "small")'];
const [lines, entries] = [NAMES.join('\n'), [...NAMES.entries()]];
const PYTHON = `{0: 'tench, Tinca tinca',\n 2: 'café (1: "small")',\n 1: "potter's wheel"}`;

const FORMS = {
  text: `${lines}\n\n`,
  'CRLF and a byte-order mark': `\ufeff${NAMES.join('\r\n')}\r\n`,
  'UTF-16': Buffer.from(`\ufeff${lines}`, 'utf16le'),
  'Windows-1252': Buffer.from(lines, 'latin1'),
  'numbered lines': entries.map(([i, name]) => `${i}: ${name}`).join('\n'),
  'WordNet ids': NAMES.map((name) => `n01440764 ${name}`).join('\n'),
  'a JSON list': `\ufeff${JSON.stringify(NAMES, null, 1)}`,
  'a JSON map': JSON.stringify({ ...NAMES }),
  'a map to numbers': JSON.stringify(Object.fromEntries(entries.map(([i, name]) => [name, i]).reverse())),
  "Keras's pairs": JSON.stringify({ ...NAMES.map((name) => ['n01440764', name]) }),
  'a config.json': JSON.stringify({ size: 3, id2label: { ...NAMES } }),
  'a Python dict': PYTHON.replaceAll('\n', '\r\n'),
  'a Python assignment': `names = [u'tench, Tinca tinca', 'potter\\'s wheel', 'caf\\xe9 (1: "small")',]`,
};

for (const [form, file] of Object.entries(FORMS))
  test(`labels as ${form}`, () => assert.deepEqual(readLabels(Buffer.from(file)), NAMES));

test('labels that only look like another form', () => {
  for (const names of [
    ['0', '1'],
    ['[PAD]', 'a'],
    ['1 euro', '2 euros'],
    ['0.5', '1.5'],
    ['0 stars', '1 star'],
  ])
    assert.deepEqual(readLabels(Buffer.from(names.join('\n'))), names);
  assert.deepEqual(readLabels(Buffer.from('{"0": 5, "1": 7}')), ['5', '7']);
});

test('labels with a gap, or cut off, are refused', () => {
  assert.throws(() => readLabels(Buffer.from("{1: 'a', 2: 'b'}")), /class 0 has no name/);
  assert.throws(() => readLabels(Buffer.from('["a", "b"')), /end of input/);
  assert.throws(() => readLabels(Buffer.from(' \n')), /no labels/);
});
