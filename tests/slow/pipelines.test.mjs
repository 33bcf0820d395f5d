import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inNode, runSuites } from '../conformance/suite.mjs';

for (const provider of ['wasm', 'js', 'webgpu']) {
  test(`classical pipelines give their library's predictions on ${provider}`, async () => {
    assert.deepEqual(await runSuites(await inNode({ provider, threads: 2 }), ['pipelines']), []);
  });
}
