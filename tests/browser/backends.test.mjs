// Choosing a back end, in browsers that lack this or that.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';

let browser;
before(async () => {
  browser = await launchChromium(WEBGPU_ARGS);
});
after(() => browser?.close());

/** Each changes a page before its scripts run. */
const HANDICAPS = {
  noWebGpu: () => delete Navigator.prototype.gpu,
  noWebGl: () => {
    for (const { prototype } of [HTMLCanvasElement, OffscreenCanvas]) {
      const { getContext } = prototype;
      prototype.getContext = function (kind, options) {
        return kind.startsWith('webgl') ? null : getContext.call(this, kind, options);
      };
    }
  },
  noWasm: () => delete globalThis.WebAssembly,
  hardware: () => {
    Object.defineProperty(GPUDevice.prototype, 'adapterInfo', { value: { vendor: 'card' } });
    const { getParameter } = WebGL2RenderingContext.prototype;
    WebGL2RenderingContext.prototype.getParameter = function (name) {
      const value = getParameter.call(this, name);
      return typeof value === 'string' ? 'card' : value;
    };
  },
  /** Products lose all but their first digits. */
  impreciseWebGl: () => {
    const { shaderSource } = WebGL2RenderingContext.prototype;
    WebGL2RenderingContext.prototype.shaderSource = function (shader, text) {
      shaderSource.call(this, shader, text.replace('colour = kept;', 'colour = kept & 0xffffe000u;'));
    };
  },
};

async function visit(t, handicaps, { path = '/', ...serverOptions } = {}) {
  const server = await serve({ isolated: false, ...serverOptions });
  t.after(server.close);
  const page = await openPage(browser, 'about:blank');
  t.after(() => page.close());
  for (const name of handicaps) await page.addInitScript(HANDICAPS[name]);
  await page.goto(server.url + path);
  const builds = () =>
    server.requests.filter((file) => /\.wasm$|plain\.js$/.test(file)).map((file) => file.split('/').pop());
  return { page, builds };
}

/** Resolves to the back end and the reasons for passing over the others, once the answer is right. */
const choose = (page, executionProviders) =>
  page.evaluate(async (executionProviders) => {
    const { InferenceSession } = await import('/dist/dunlin.mjs');
    const { adder, expectAdds } = await import('/tests/api/models.mjs');
    const session = await InferenceSession.create(adder(), { executionProviders });
    await expectAdds(session);
    return {
      backend: session.backend,
      ...Object.fromEntries(session.passedOver.map(({ name, reason }) => [name, reason])),
    };
  }, executionProviders);

const list = (page) => page.evaluate(async () => (await import('/dist/dunlin.mjs')).listBackends());

test('auto takes WebGPU on a real card, and the default stays wasm', async (t) => {
  const { page } = await visit(t, ['hardware']);
  assert.deepEqual(await choose(page, ['auto']), { backend: 'webgpu' });
  assert.deepEqual(await choose(page, undefined), { backend: 'wasm' });
});

test('auto passes over software renderers, which can still be named', async (t) => {
  const { page, builds } = await visit(t, []);
  const { backend, webgpu, webgl } = await choose(page, ['auto']);
  assert.equal(backend, 'wasm');
  for (const reason of [webgpu, webgl]) assert.match(reason, /software renderer.*swiftshader/i);
  assert.deepEqual(await list(page), [
    { name: 'webgpu', available: true, reason: webgpu },
    { name: 'webgl', available: true, reason: webgl },
    { name: 'wasm', available: true },
    { name: 'js', available: true },
  ]);
  assert.deepEqual(await choose(page, ['webgl']), { backend: 'webgl' });
  assert.deepEqual(builds(), ['dunlin-relaxed.wasm', 'dunlin-webgl.wasm']);
});

test('auto passes over a back end that gives a wrong answer', async (t) => {
  const { page } = await visit(t, ['hardware', 'noWebGpu', 'impreciseWebGl']);
  const { backend, webgl } = await choose(page, ['auto']);
  assert.equal(backend, 'wasm');
  assert.match(webgl, /failed a known-answer check: it gave/);
});

test('a strict content security policy leaves JavaScript, and WebGL planned by it', async (t) => {
  const { page, builds } = await visit(t, [], { headers: { 'Content-Security-Policy': "script-src 'self'" } });
  await assert.rejects(choose(page, undefined), /wasm-unsafe-eval.*try "auto"/);
  const { backend, wasm } = await choose(page, ['auto']);
  assert.equal(backend, 'js');
  assert.match(wasm, /content security policy/);
  assert.deepEqual(await choose(page, ['webgl']), { backend: 'webgl' });
  assert.deepEqual(
    (await list(page)).map(({ available }) => available),
    [true, true, false, true],
  );
  assert.deepEqual(builds(), ['dunlin-plain.js']);
});

test('js and wasm sessions live side by side', async (t) => {
  const { page } = await visit(t, []);
  for (const backend of ['js', 'wasm', 'js']) assert.deepEqual(await choose(page, [backend]), { backend });
});

test('without WebAssembly, models of one size are still told apart', async (t) => {
  const { page } = await visit(t, ['noWasm']);
  const sums = await page.evaluate(async () => {
    const { InferenceSession } = await import('/dist/dunlin.mjs');
    const { ADDER_FEEDS, adder, floats } = await import('/tests/api/models.mjs');
    const open = (bias) => InferenceSession.create(adder({ bias: floats([3], bias) }), { executionProviders: ['js'] });
    const sessions = [await open([1, 2, 3]), await open([2, 1, 3])];
    return Promise.all(sessions.map(async (session) => [...(await session.run(ADDER_FEEDS)).sum.data]));
  });
  assert.deepEqual(sums, [
    [2, 4, 6],
    [3, 3, 6],
  ]);
});

for (const [backend, build, ...missing] of [
  ['webgl', 'dunlin-relaxed.wasm', 'noWebGpu'],
  ['wasm', 'dunlin-relaxed.wasm', 'noWebGpu', 'noWebGl'],
  ['js', 'dunlin-plain.js', 'noWebGpu', 'noWebGl', 'noWasm'],
]) {
  test(`the demo reads digits on ${backend}, with ${missing.join(', ')}`, async (t) => {
    const { page, builds } = await visit(t, ['hardware', ...missing], { path: '/examples/demo/' });
    for (let digit = 0; digit < 10; digit++) {
      await page.getByLabel(`Sample ${digit}`).click();
      await page.locator('#answer', { hasText: String(digit) }).waitFor();
    }
    assert.match(await page.textContent('#digit-status'), new RegExp(`on ${backend}\\.`));
    assert.deepEqual(builds(), backend === 'webgl' ? [build, 'dunlin-webgl.wasm'] : [build]);
    assert.deepEqual(page.problems, []);
  });
}
