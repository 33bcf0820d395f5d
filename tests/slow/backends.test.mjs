import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inChromium, inNode, runSuites, SUITES } from '../conformance/suite.mjs';

test('every suite passes on WebGL', async (t) => {
  const host = await inChromium({ provider: 'webgl' });
  t.after(host.close);
  assert.deepEqual(await runSuites(host, [...SUITES, 'large']), []);
});

test('every suite passes in plain JavaScript', async () => {
  assert.deepEqual(await runSuites(await inNode({ provider: 'js' }), SUITES), []);
});
