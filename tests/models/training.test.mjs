// Real training in Chromium.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

async function learn(t, job) {
  const { page } = await visit(t);
  const result = await page.evaluate(
    async (job) => (await import('/tests/training/classify.mjs')).learn(await import('/dist/dunlin.mjs'), job),
    job,
  );
  t.diagnostic(`held-out accuracy goes from ${result.before} to ${result.after}`);
  return result;
}

test('the digit network goes from random weights to 95%', async (t) => {
  const options = { optimizer: { name: 'adamw', learningRate: 0.005 } };
  const { before, after } = await learn(t, { task: 'digits', options, batch: 25, epochs: 4 });
  assert.ok(before < 0.3 && after >= 0.95);
});

test("ResNet-18's head learns to tell textures apart", async (t) => {
  const options = { optimizer: { name: 'adam', learningRate: 0.01 }, trainable: ['fc.*'] };
  const { before, after, weights } = await learn(t, { task: 'textures', options, batch: 12, epochs: 4 });
  assert.deepEqual(weights, ['fc.weight', 'fc.bias']);
  assert.ok(before < 0.7 && after >= 0.9);
});
