import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inFirefox } from '../conformance/firefox.mjs';
import { runSuites, SUITES, share } from '../conformance/suite.mjs';

test('an eighth of every suite passes in Firefox, on two threads', async (t) => {
  const host = await inFirefox({ threads: 2 });
  t.after(host.close);
  t.diagnostic(JSON.stringify(host.engine));
  assert.equal(host.engine.threads, 2);
  assert.deepEqual(await runSuites(host, SUITES, share(1, 8)), []);
});
