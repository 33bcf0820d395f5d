// Scopes that lack much of what a page has: an AudioWorklet, and an extension's service worker.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { build } from 'esbuild';
import { adder, negator } from '../api/models.mjs';
import { launchWithExtensions, ROOT, useChromium } from '../support/browser.mjs';
import { eventually } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';

const visit = useChromium({ before, after });

/** Its output is its input as the model gave it back for the block before, since a run ends after `process` does. */
const processor = (module) => `
  import { InferenceSession, Tensor } from '${module}';
  registerProcessor('model', class extends AudioWorkletProcessor {
    constructor({ processorOptions: { model } }) {
      super();
      InferenceSession.create(model).then((session) => void (this.session = session), String)
        .then((error) => this.port.postMessage(error));
    }
    process([[input]], [[output]]) {
      if (this.block) output.set(this.block);
      this.session.run({ 'größe': new Tensor(input) }).then(({ y }) => { this.block = y.data; });
      return true;
    }
  });`;

/** In the page: plays a constant through the processor. Gives its last sample, or why there is no session. */
async function render([script, model]) {
  const context = new OfflineAudioContext(1, 1024, 8000);
  await context.audioWorklet.addModule(script);
  const processorOptions = { model: typeof model === 'string' ? model : Uint8Array.from(model) };
  const node = new AudioWorkletNode(context, 'model', { processorOptions });
  const { data: error } = await new Promise((resolve) => {
    node.port.onmessage = resolve;
  });
  if (error) return error;
  const source = new ConstantSourceNode(context, { offset: 0.25 });
  source.connect(node).connect(context.destination);
  source.start();
  return (await context.startRendering()).getChannelData(0).at(-1);
}

test('an AudioWorklet runs a model, and the ordinary module says which to import', { timeout: 120_000 }, async (t) => {
  const routes = { '/own.js': processor('/dist/dunlin-worklet.mjs'), '/ordinary.js': processor('/dist/dunlin.mjs') };
  const { page } = await visit(t, { routes });
  const model = [...negator(['größe'], ['y'])];
  assert.match(await page.evaluate(render, ['/ordinary.js', model]), /import "dunlin\/worklet"/);
  assert.equal(await page.evaluate(render, ['/own.js', model]), -0.25);
  assert.match(await page.evaluate(render, ['/own.js', 'model.onnx']), /cannot download/);
  assert.match(await page.evaluate(render, ['/own.js', model.slice(0, 30)]), /cut off/);
});

const BACKGROUND = `
  import { env, InferenceSession, Tensor } from 'dunlin';
  globalThis.add = async (executionProviders, proxy) => {
    Object.assign(env.wasm, { proxy, numThreads: 2 });
    const session = await InferenceSession.create('adder.onnx', { executionProviders });
    return String((await session.run({ x: new Tensor('float32', [1, 2, 3], [1, 3]) })).sum.data);
  };`;

test("an extension's service worker runs a model from esbuild's bundle, or names the policy", async (t) => {
  const { outputFiles } = await build({
    stdin: { contents: BACKGROUND, resolveDir: ROOT },
    bundle: true,
    write: false,
  });
  const extension = (name, more) => ({
    [`${name}/manifest.json`]: JSON.stringify({
      manifest_version: 3,
      name,
      version: '1',
      background: { service_worker: `${name}.js` },
      ...more,
    }),
    [`${name}/${name}.js`]: outputFiles[0].text,
    [`${name}/adder.onnx`]: adder(),
  });
  const content_security_policy = { extension_pages: "script-src 'self' 'wasm-unsafe-eval'" };
  const folder = folderWith(t, { ...extension('allowed', { content_security_policy }), ...extension('strict') });
  const context = await launchWithExtensions([join(folder, 'allowed'), join(folder, 'strict')]);
  try {
    const addIn = async (name, ...args) => {
      const worker = await eventually(async () => {
        const found = context.serviceWorkers().find((each) => each.url().endsWith(`/${name}.js`));
        assert.ok(await found.evaluate(() => !!globalThis.add));
        return found;
      });
      // A task of its own, since the debugger's calls are exempt from the policy.
      return worker.evaluate(
        (args) => new Promise((resume) => setTimeout(resume)).then(() => add(...args)).catch(String),
        args,
      );
    };
    assert.equal(await addIn('allowed', ['wasm']), '11,22,33');
    assert.equal(await addIn('allowed', ['auto'], true), '11,22,33');
    assert.match(await addIn('allowed', ['js']), /service worker cannot import/);
    for (const provider of ['wasm', 'auto']) {
      const message = await addIn('strict', [provider, 'js']);
      assert.match(message, /'wasm-unsafe-eval'/);
      assert.doesNotMatch(message, /assetPath/);
    }
  } finally {
    await context.close();
  }
});
