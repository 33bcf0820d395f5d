import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inChromium, runSuites, SUITES } from '../conformance/suite.mjs';
import { PROGRAMS, relayInChromium, runOnGpu, WEBGL_PROGRAMS } from '../gpu/relay.mjs';

test('every suite passes on WebGPU in Chromium, and runs where it should', async (t) => {
  const host = await inChromium({ provider: 'webgpu' });
  t.after(host.close);
  assert.deepEqual(await runSuites(host, [...SUITES, 'large']), []);
});

test('all the random graphs match the naive evaluator on WebGPU', async (t) => {
  const relay = await relayInChromium();
  t.after(relay.close);
  for (const program of PROGRAMS) await t.test(program, () => runOnGpu(relay, program));
});

test('a quarter of the heavy kernels and scalar operations match the naive evaluator on WebGL', async (t) => {
  const relay = await relayInChromium({ webgl: true });
  t.after(relay.close);
  for (const program of WEBGL_PROGRAMS) await t.test(program, () => runOnGpu(relay, program, { share: '1/4' }));
});
