// WebGPU in Chromium, at the default limits, and the relay to WebGL. tests/slow/webgpu.test.mjs has more of each.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inChromium, rotatingShare, runSuites, SUITES } from '../conformance/suite.mjs';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';
import { checks, runInPage } from './checks/index.mjs';
import { PROGRAMS, relayInChromium, runOnGpu, WEBGL_PROGRAMS } from './relay.mjs';

test('the API', async (t) => {
  const [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await openPage(browser, server.url);
  for (const name of Object.keys(checks)) await t.test(name, () => page.evaluate(runInPage, name));
  assert.deepEqual(page.problems, []);
});

test('a sample of the cases passes, and runs where it should', async (t) => {
  const host = await inChromium({ provider: 'webgpu' });
  t.after(host.close);
  assert.deepEqual(await runSuites(host, SUITES, rotatingShare(48)), []);
});

test('a sample of the random graphs matches the naive evaluator', async (t) => {
  const relay = await relayInChromium();
  t.after(relay.close);
  for (const program of PROGRAMS) await t.test(program, () => runOnGpu(relay, program, { share: '1/30' }));
});

test('a few heavy kernels and scalar operations match the naive evaluator on WebGL', async (t) => {
  const relay = await relayInChromium({ webgl: true });
  t.after(relay.close);
  for (const program of WEBGL_PROGRAMS) await t.test(program, () => runOnGpu(relay, program, { share: '1/100' }));
});
