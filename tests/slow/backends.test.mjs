import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { backendChecks } from '../api/index.mjs';
import { inChromium, runSuites, SUITES } from '../conformance/suite.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

test("the API's checks hold on WebGL", async (t) => {
  const { page } = await visit(t);
  const run = async (name) => {
    const { backendChecks, withDefault } = await import('/tests/api/index.mjs');
    await backendChecks[name](withDefault(await import('/dist/dunlin.mjs'), 'webgl'));
  };
  for (const name of Object.keys(backendChecks)) await t.test(name, () => page.evaluate(run, name));
});

for (const provider of ['webgl', 'js']) {
  test(`generating on ${provider} gives onnxruntime's tokens`, async (t) => {
    const { page } = await visit(t);
    await page.evaluate(async (provider) => {
      const { checkGpt2, TINY_GPT2 } = await import('/tests/generation/decoding.mjs');
      const runs = await (await fetch(`/${TINY_GPT2}/expected.json`)).json();
      await checkGpt2(
        await import('/dist/dunlin.mjs'),
        `/${TINY_GPT2}`,
        { executionProviders: [provider] },
        runs.slice(0, 1),
      );
    }, provider);
  });

  test(`training on ${provider} follows PyTorch`, async (t) => {
    const { page } = await visit(t);
    const [losses, expected] = await page.evaluate(async (provider) => {
      const [dunlin, { batchOf }] = await Promise.all([
        import('/dist/dunlin.mjs'),
        import('/tests/training/samples.mjs'),
      ]);
      const [curve] = Object.values(await (await fetch('/tests/training/curves.json')).json());
      const trainer = await dunlin.Trainer.create(`/tests/training/${curve.model}.onnx`, {
        ...curve.options,
        executionProviders: [provider],
      });
      const losses = [];
      while (losses.length < 3) losses.push((await trainer.step(...batchOf(dunlin, curve, losses.length))).loss);
      return [losses, curve.losses];
    }, provider);
    for (const [step, loss] of losses.entries())
      assert.ok(Math.abs(loss - expected[step]) < 1e-4, `step ${step}: ${loss}`);
  });
}

test('every suite passes on WebGL', async (t) => {
  const host = await inChromium({ provider: 'webgl' });
  t.after(host.close);
  assert.deepEqual(await runSuites(host, [...SUITES, 'large']), []);
});
