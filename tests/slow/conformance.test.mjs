import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inChromium, inNode, runSuites, SUITES } from '../conformance/suite.mjs';

test('many more random operators match onnxruntime, and large tensors work', async () => {
  assert.deepEqual(await runSuites(await inNode({ threads: 2 }), ['differential-more', 'large']), []);
});

test('every suite passes in Chromium', async (t) => {
  const host = await inChromium();
  t.after(host.close);
  assert.deepEqual(await runSuites(host, SUITES), []);
});

test("onnx's cases with the storage types at their ports pass unchanged", async () => {
  assert.deepEqual(await runSuites(await inNode(), ['storage-ports']), []);
});
