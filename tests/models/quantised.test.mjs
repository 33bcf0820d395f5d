// 8-bit MiniLM and 4-bit SmolLM2, in Chromium.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inChromium, runSuites } from '../conformance/suite.mjs';
import { testDecoder } from '../support/decoder.mjs';

test('they match on wasm', async (t) => {
  const host = await inChromium({ threads: 2 });
  t.after(() => host.close());
  assert.deepEqual(await runSuites(host, ['quantised']), []);
});

testDecoder('.cache/cases/quantised/smollm2-q4', 'wasm');
