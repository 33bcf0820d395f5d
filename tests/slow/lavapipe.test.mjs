// Mesa's lavapipe shares no code with SwiftShader. Its compiler is that of Linux's drivers for real GPUs.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inNode, rotatingShare, runSuites, SUITES } from '../conformance/suite.mjs';
import { nodeGpu } from '../support/gpu.mjs';

process.env.DUNLIN_GPU = 'lavapipe';

const skip = process.platform !== 'linux' && 'lavapipe is used on Linux alone';

test("a sample of the cases passes on lavapipe, with all the adapter's limits and features", { skip }, async () => {
  const adapter = await (await nodeGpu()).requestAdapter();
  assert.ok(adapter, 'Dawn refuses this lavapipe; with micromamba installed, "make test-slow" gets a newer one');
  assert.match(`${adapter.info.device} ${adapter.info.description}`, /llvmpipe/);
  const host = await inNode({ provider: 'webgpu', fullLimits: true });
  assert.deepEqual(await runSuites(host, SUITES, rotatingShare(32)), []);
});
