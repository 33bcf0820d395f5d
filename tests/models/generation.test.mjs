// Trained T5-small and DistilGPT2 in Chromium, and the example that translates.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { testInChromium } from '../generation/pages.mjs';
import { useChromium } from '../support/browser.mjs';

const T5 = '.cache/generators/t5-small';

describe('trained generators', () => {
  // A step takes SwiftShader a good part of a second, so the long watch is for a real GPU.
  const steps = process.env.DUNLIN_GPU === 'real' ? 500 : 10;
  testInChromium({ t5: T5, gpt2: '.cache/generators/distilgpt2', steps, heads: 8, rowBytes: 12 * 512 * 4 });
});

describe('examples/translate', () => {
  const visit = useChromium({ before, after });

  test('both loops translate, with times and a profile, and six sentences stay six', async (t) => {
    const server = spawn(process.execPath, ['scripts/demo.mjs', '0', 'translate'], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    t.after(() => server.kill());
    const [url] = /http\S+/.exec(await once(server.stdout, 'data'));
    const { page } = await visit(t);
    await page.goto(url);
    await page.check('#profiling');
    const [{ answer, tokens }] = JSON.parse(readFileSync(`${T5}/expected.json`));
    for (const loop of ['generate', 'hand']) {
      await page.selectOption('#loop', loop);
      await page.click('#go');
      await page.getByText('Done.').waitFor({ timeout: 120_000 });
      assert.equal(await page.textContent('#translation'), answer);
      assert.equal(await page.textContent('#token-count'), String(tokens.length));
      assert.match(await page.textContent('#token-time'), /^[\d.]+ ms$/);
      const [download] = await Promise.all([page.waitForEvent('download'), page.click('#profile')]);
      assert.ok(JSON.parse(readFileSync(await download.path())).traceEvents.length > 100);
    }

    await page.uncheck('#profiling');
    await page.fill(
      '#source',
      'The cat is black. I have two dogs. The house is big. We eat bread. The water is cold. She reads a book.',
    );
    await page.click('#go');
    await page.getByText('Done.').waitFor({ timeout: 120_000 });
    assert.match(await page.textContent('#translation'), /chat.*chiens.*maison.*pain.*eau.*livre/);
    assert.deepEqual(page.problems, []);
  });
});
