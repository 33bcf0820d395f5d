// The tests of a T5 and a GPT-2 in Chromium, through the classic script. The tiny and the trained models share them.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';
import { MODES, nameOf } from './decoding.mjs';

/** For the masks and biases, which grow with the length too. */
const SPARE_ROW_BYTES = 256;

const roomFor = (length) => 2 ** Math.ceil(Math.log2(length));
const firstRun = (folder) => JSON.parse(readFileSync(`${folder}/expected.json`)).slice(0, 1);

/** `steps` is how many warm steps to watch, and `rowBytes` what each adds to T5's caches. Its bias has a row a head. */
export function testInChromium({ t5, gpt2, steps, heads, rowBytes }) {
  let browser;
  let server;
  let page;
  before(async () => {
    [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
    page = await openPage(browser, server.url);
    await page.addScriptTag({ url: '/dist/dunlin.js' });
    await page.evaluate(async () => {
      globalThis.helpers = await import('/tests/generation/decoding.mjs');
      globalThis.counts = helpers.watchGpu(globalThis);
    });
  });
  after(() => Promise.all([browser?.close(), server?.close()]));

  async function check(name, folder, options) {
    await page.evaluate(([name, ...rest]) => helpers[name](ort, ...rest), [name, folder, options, firstRun(folder)]);
    assert.equal(await page.evaluate(() => counts.liveBuffers), 0);
    assert.deepEqual(page.problems, []);
  }
  for (const mode of MODES) {
    test(`T5 gives onnxruntime's tokens on ${nameOf(mode)}`, () => check('checkT5', t5, mode));
    if (!mode.preferredOutputLocation)
      test(`GPT-2 gives onnxruntime's tokens on ${nameOf(mode)}`, () => check('checkGpt2', gpt2, mode));
  }

  for (const loop of ['by hand', 'generate']) {
    test(`warm steps of T5 on WebGPU are replays, ${loop}`, async (t) => {
      const found = await page.evaluate(
        ([...parameters]) => helpers.watchT5(ort, counts, ...parameters),
        [t5, loop, steps],
      );
      t.diagnostic(JSON.stringify(found));
      assert.ok(found.dispatches > 0 && found.dispatches <= 100 && found.submits <= 2);
      assert.deepEqual([found.shaders, found.kernels], [0, 0]);
      // Some buffers follow the length of the present, and some that of the past.
      const doublesAt = (length) => [1, heads].some((rows) => roomFor(rows * length) > roomFor(rows * (length - 2)));
      assert.deepEqual(
        found.allocatedAt.filter((length) => !doublesAt(length)),
        [],
      );
      // The stores that a cache has outgrown stay in the pool for a while.
      const room = roomFor(steps + 6);
      assert.ok(found.gpuBytes <= 2 * room * (rowBytes + SPARE_ROW_BYTES) && found.cpuBytes <= room * SPARE_ROW_BYTES);
    });
  }
}
