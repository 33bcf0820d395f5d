// WebGPU in Node. These are the tests to run on a machine with a real GPU and no browser.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { inNode, rotatingShare, runSuites, SUITES } from '../conformance/suite.mjs';
import { nodeGpu } from '../support/gpu.mjs';
import { checks, runCheck } from './checks/index.mjs';

dunlin.env.wasm.numThreads = 1;

for (const name of Object.keys(checks)) test(name, async () => runCheck(name, dunlin, await nodeGpu()));

test("a sample of the cases passes with all the adapter's limits and features", async () => {
  const host = await inNode({ provider: 'webgpu', fullLimits: true });
  assert.deepEqual(await runSuites(host, SUITES, rotatingShare(64)), []);
});
