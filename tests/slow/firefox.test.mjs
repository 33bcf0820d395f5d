import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inFirefox, runSuites, SUITES, share } from '../conformance/suite.mjs';
import { checks, runInPage } from '../gpu/checks/index.mjs';

test('an eighth of every suite passes in Firefox, on two threads', async (t) => {
  const host = await inFirefox({ threads: 2 });
  t.after(host.close);
  assert.deepEqual(await runSuites(host, SUITES, share(1, 8)), []);
  const engine = await host.page.evaluate(async () => {
    const [ort, { adder }] = await Promise.all([import('/dist/dunlin.mjs'), import('/tests/api/models.mjs')]);
    return (await ort.InferenceSession.create(adder())).handler.inspect();
  });
  t.diagnostic(JSON.stringify(engine));
  assert.equal(engine.threads, 2);
});

// Its WebGPU and its compiler of WGSL share no code with Chromium's and Node's.
test('WebGPU in Firefox', async (t) => {
  const host = await inFirefox({ provider: 'webgpu' });
  t.after(host.close);
  if (!(await host.page.evaluate(async () => !!(await navigator.gpu?.requestAdapter()))))
    return t.skip('this Firefox has no WebGPU');
  await t.test('a sample of the cases passes, and runs where it should', async () => {
    assert.deepEqual(await runSuites(host, SUITES, share(3, 96)), []);
  });
  for (const name of Object.keys(checks)) await t.test(name, () => host.page.evaluate(runInPage, name));
});
