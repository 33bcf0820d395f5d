// Runs the checks of dunlin/media in Chromium, on the CPU and on WebGPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_CANVAS_ARGS } from '../support/gpu.mjs';
import { checks } from './checks.mjs';

const PAGE = `<!doctype html><link rel="icon" href="data:,">
  <script type="importmap">{ "imports": { "dunlin": "/dist/dunlin.mjs", "dunlin/media": "/dist/media/media.js" } }</script>`;

async function runInPage(name) {
  const [{ env }, { checks }] = await Promise.all([import('dunlin'), import('/tests/media/checks.mjs')]);
  env.webgpu.device ??= await (await navigator.gpu.requestAdapter()).requestDevice();
  const { device } = env.webgpu;
  device.onuncapturederror = ({ error }) => console.error(error.message);
  return checks[name](device);
}

export const testInChromium = (pattern) =>
  test('dunlin/media', async (t) => {
    const [browser, server] = await Promise.all([launchChromium(WEBGPU_CANVAS_ARGS), serve({ routes: { '/': PAGE } })]);
    t.after(() => Promise.all([browser.close(), server.close()]));
    const page = await openPage(browser, server.url);
    for (const name of Object.keys(checks).filter((each) => pattern.test(each))) {
      await t.test(name, async (t) => {
        const figures = await page
          .evaluate(runInPage, name)
          .finally(() => assert.deepEqual(page.problems.splice(0), []));
        if (figures) t.diagnostic(JSON.stringify(figures));
      });
    }
  });
