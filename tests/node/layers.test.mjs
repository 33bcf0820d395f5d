// Includes in src/ and imports in js/ go the way that the table of layers in docs/architecture.md says.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { test } from 'node:test';

const TREES = {
  src: { sources: /\.[ch]$/, uses: (_, text) => text.match(/(?<=^#include ")[^"/]+\/[^"]+/gm) ?? [] },
  js: {
    sources: /\.ts$/,
    uses: (file, text) =>
      (text.match(/(?<=(?:from |import |import\()')\.[^']+(?=\.js')/g) ?? []).map((path) =>
        posix.join(file, '..', `${path}.ts`),
      ),
  },
};

/** For each layer of a tree, all that it may use. A row can name only those above it, so there is no cycle. */
function readLayers(tree) {
  const rows = readFileSync('docs/architecture.md', 'utf8').matchAll(/^\| `(\w+)\/([\w.]+)` \|.*\|([\w., ]*)\|$/gm);
  const reach = new Map();
  for (const [, , layer, listed] of [...rows].filter(([, root]) => root === tree)) {
    const below = (listed.match(/[\w.]+/g) ?? []).flatMap(
      (name) => reach.get(name) ?? assert.fail(`${name} must come before ${layer} in the table`),
    );
    reach.set(layer, [layer, ...below]);
  }
  return reach;
}

/** For each file of a tree, the files that it uses. */
function readUses(tree) {
  const { sources, uses } = TREES[tree];
  const files = readdirSync(tree, { recursive: true }).filter((file) => sources.test(file));
  return new Map(files.map((file) => [file, uses(file, readFileSync(`${tree}/${file}`, 'utf8'))]));
}

const layerOf = (file) => file.split('/')[0];

for (const tree of Object.keys(TREES)) {
  test(`the table has a row for each folder of ${tree}/`, () => {
    assert.deepEqual([...readLayers(tree).keys()].sort(), readdirSync(tree).sort());
  });

  test(`no file in ${tree}/ uses a layer that its own may not`, () => {
    const reach = readLayers(tree);
    const uses = [...readUses(tree)].flatMap(([file, all]) => all.map((used) => ({ file, used })));
    assert.ok(uses.length > 0);
    assert.deepEqual(
      uses.filter(({ file, used }) => !reach.get(layerOf(file)).includes(layerOf(used))),
      [],
    );
  });
}

test('no files in js/ import each other in a cycle', () => {
  const uses = readUses('js');
  const cleared = new Set();
  const visit = (file, path) => {
    assert.ok(!path.includes(file), `a cycle: ${[...path.slice(path.indexOf(file)), file].join(' -> ')}`);
    if (cleared.has(file)) return;
    for (const used of uses.get(file)) visit(used, [...path, file]);
    cleared.add(file);
  };
  for (const file of uses.keys()) visit(file, []);
});
