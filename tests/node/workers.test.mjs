// No failure of a worker or a memory leaves a promise pending or a thread spinning.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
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
    if (/training|webgl|webgpu/.test(build)) assert.equal(counts, null, build);
    else assert.match(String(counts), /^MemoryFill *: 1$/, build);
  }
});

test('their own memmove and memset are right at each size, alignment and overlap', async () => {
  const memory = new WebAssembly.Memory({ initial: 32, maximum: 32, shared: true });
  const imports = { env: { memory }, dunlin: new Proxy({}, { get: () => assert.fail }) };
  const { exports } = (await WebAssembly.instantiate(readFileSync('dist/dunlin-simd-threads.wasm'), imports)).instance;
  const before = Uint8Array.from({ length: 400 }, (_, i) => i % 251);
  const base = exports.malloc(before.length);
  const block = new Uint8Array(memory.buffer, base, before.length);
  const from = 101;
  for (let size = 0; size <= 150; size++) {
    for (const to of [0, 37, 85, 98, 100, 101, 102, 104, 117, 165, 250]) {
      block.set(before);
      assert.equal(exports.memmove(base + to, base + from, size), base + to);
      assert.deepEqual(block.slice(), before.slice().copyWithin(to, from, from + size));
      block.set(before);
      assert.equal(exports.memset(base + to, 0x1fe, size), base + to);
      assert.deepEqual(block.slice(), before.slice().fill(0xfe, to, to + size));
    }
  }
});
