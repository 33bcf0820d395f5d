// No failure of a worker or a memory leaves a promise pending or a thread spinning.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { shell } from '../support/shell.mjs';
import { CHECKS } from '../workers/checks.mjs';
import { checkInProcess } from '../workers/hosts.mjs';

for (const name of Object.keys(CHECKS)) test(name, (t) => checkInProcess(t, name));

// src/wasm/copy.c says why. tests/slow/javascriptcore.test.mjs runs the engine that needs it.
test('the builds with threads neither copy nor fill by instruction', () => {
  const builds = readdirSync('dist').filter((name) => name.endsWith('-threads.wasm'));
  assert.ok(builds.length > 0);
  for (const build of builds) {
    const counts = shell(`node_modules/.bin/wasm-opt dist/${build} --metrics --quiet`).match(
      /Memory(Copy|Fill) *: \d+/g,
    );
    // The linker's one clears the static data of a new memory, before any other thread has it.
    assert.match(String(counts), /^MemoryFill *: 1$/, build);
  }
});
