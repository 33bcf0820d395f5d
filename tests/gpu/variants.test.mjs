// WebGPU's variants, with all that the adapter offers. Halves and subgroup matrices need DUNLIN_GPU=real.
import { test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';

test('the variants match sums in float64', async (t) => {
  const [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await openPage(browser, server.url);
  const names = await page.evaluate(async () => Object.keys((await import('/tests/gpu/variants.mjs')).VARIANT_CHECKS));
  for (const name of names) {
    await t.test(name, async (t) => {
      const ran = await page.evaluate(
        async (name) => (await import('/tests/gpu/variants.mjs')).runVariantCheck(name),
        name,
      );
      if (!ran) t.skip('the adapter lacks its feature');
    });
  }
});
