// The API's checks on each of the WebAssembly builds.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { checks } from '../api/index.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

const BUILDS = {
  simd: { simd: 'fixed', numThreads: 1 },
  'simd-threads': { simd: 'fixed', numThreads: 2 },
  relaxed: { numThreads: 1 },
  'relaxed-threads': { numThreads: 2 },
  scalar: { numThreads: 2 },
};

for (const [build, settings] of Object.entries(BUILDS)) {
  test(`the ${build} build`, async (t) => {
    const { page, server } = await visit(t);
    if (build === 'scalar')
      await page.evaluate(() => {
        WebAssembly.validate = () => false;
      });
    await page.evaluate(async (settings) => {
      globalThis.dunlin = await import('/dist/dunlin.mjs');
      globalThis.checks = (await import('/tests/api/index.mjs')).checks;
      Object.assign(dunlin.env.wasm, settings);
    }, settings);
    for (const name of Object.keys(checks)) {
      await t.test(name, () => page.evaluate((name) => globalThis.checks[name](globalThis.dunlin), name));
    }
    const binaries = server.requests.filter((path) => path.endsWith('.wasm'));
    assert.deepEqual(binaries, [`/dist/dunlin-${build}.wasm`]);
    assert.equal(page.workers().length, build.endsWith('threads') ? 1 : 0);
    assert.deepEqual(page.problems, []);
  });
}
