import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inNode, runSuites, SUITES } from '../conformance/suite.mjs';

for (const suite of SUITES) {
  test(`the ${suite} cases pass on wasm`, async () => {
    assert.deepEqual(await runSuites(await inNode(), [suite]), []);
  });
}

test('every suite passes in plain JavaScript', async () => {
  assert.deepEqual(await runSuites(await inNode({ provider: 'js' }), SUITES), []);
});
