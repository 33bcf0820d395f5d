import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inChromium, runSuites } from '../conformance/suite.mjs';

// Node runs every suite on one thread. Chromium has other builds of the engine: relaxed SIMD, and threads.
test('the fault and graph cases pass in Chromium on two threads', async (t) => {
  const host = await inChromium({ threads: 2 });
  t.after(host.close);
  assert.deepEqual(await runSuites(host, ['faults', 'graphs']), []);
});
