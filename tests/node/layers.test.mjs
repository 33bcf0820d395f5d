// Includes in src/ go the way that the table of layers in docs/architecture.md says.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';

const rows = readFileSync('docs/architecture.md', 'utf8').matchAll(/^\| `src\/(\w+)` \|.*\|([\w, ]*)\|$/gm);

/** For each folder, all that it may include. A row can name only those above it, so there is no cycle. */
const reach = new Map();
for (const [, folder, listed] of rows) {
  const below = (listed.match(/\w+/g) ?? []).flatMap(
    (name) => reach.get(name) ?? assert.fail(`${name} must come before ${folder} in the table`),
  );
  reach.set(folder, [folder, ...below]);
}

test('the table has a row for each folder', () => {
  assert.deepEqual([...reach.keys()].sort(), readdirSync('src').sort());
});

test('no file includes a layer that its own may not', () => {
  const includes = [...reach.keys()].flatMap((folder) =>
    readdirSync(`src/${folder}`, { recursive: true })
      .filter((name) => /\.[ch]$/.test(name))
      .flatMap((name) => {
        const layers = readFileSync(`src/${folder}/${name}`, 'utf8').match(/(?<=^#include ")[^"/]+(?=\/)/gm) ?? [];
        return layers.map((layer) => ({ folder, name, layer }));
      }),
  );
  assert.ok(includes.length > 0);
  assert.deepEqual(
    includes.filter(({ folder, layer }) => !reach.get(folder).includes(layer)),
    [],
  );
});
