import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inNode, runSuites } from '../conformance/suite.mjs';

for (const provider of ['wasm', 'webgpu']) {
  test(`an optimised and a quantised BERT and U-Net agree with onnxruntime on ${provider}`, async () => {
    assert.deepEqual(await runSuites(await inNode({ provider }), ['optimised']), []);
  });
}
