// The ways that pages load the engine, and the headers that hosts send.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { BIAS_FILE, externalAdder } from '../api/models.mjs';
import { serve, useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

const THREADED = 'relaxed-threads on 2';
const ALONE = 'relaxed on 1';

/** Asks for two threads, checks a product, and says what ran it. With no `script` it uses the global `ort`. */
function multiply(page, script = '/dist/dunlin.mjs') {
  return page.evaluate(async (script) => {
    const { env, InferenceSession } = globalThis.ort ?? (await import(script));
    env.wasm.numThreads = 2;
    const { bytes, expectRight } = (await import('/tests/api/models.mjs')).product();
    const session = await InferenceSession.create(bytes);
    await expectRight(session);
    const { build, threads } = session.handler.inspect();
    return `${build} on ${threads}`;
  }, script);
}

test('a page without cross-origin isolation runs on one thread, in silence', async (t) => {
  const { page } = await visit(t, { isolated: false });
  page.on('console', (message) => page.problems.push(message.text()));
  assert.equal(await multiply(page), ALONE);
  assert.deepEqual(page.problems, []);
});

test('an idle worker leaves the engine, and a run wakes it', async (t) => {
  const { page } = await visit(t);
  const wakes = await page.evaluate(async () => {
    const { env, InferenceSession } = await import('/dist/dunlin.mjs');
    env.wasm.numThreads = 2;
    const { bytes, expectRight } = (await import('/tests/api/models.mjs')).product();
    const session = await InferenceSession.create(bytes);
    let wakes = 0;
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = function (message) {
      wakes++;
      postMessage.call(this, message);
    };
    // The core wakes a worker again only when it has served and left.
    for (let round = 0; round < 50 && wakes < 3; round++) {
      await expectRight(session);
      await new Promise((resume) => setTimeout(resume, 200));
    }
    return wakes;
  });
  assert.ok(wakes >= 3, `${wakes} wakes`);
  assert.deepEqual(page.problems, []);
});

test('the classic script defines dunlin and ort, and nothing else', async (t) => {
  const { page } = await visit(t);
  const globals = () => page.evaluate(() => Object.keys(globalThis));
  const known = await globals();
  await page.addScriptTag({ url: '/dist/dunlin.js' });
  assert.deepEqual((await globals()).filter((name) => !known.includes(name)).sort(), ['dunlin', 'ort']);
  assert.ok(await page.evaluate(() => globalThis.dunlin === globalThis.ort));
  assert.equal(await multiply(page), THREADED);
});

test('a script from another origin has threads', async (t) => {
  const other = await serve({ isolated: false, headers: { 'Access-Control-Allow-Origin': '*' } });
  t.after(other.close);
  const { page } = await visit(t);
  assert.equal(await multiply(page, `${other.url}/dist/dunlin.mjs`), THREADED);
});

test('a strict content security policy leaves threads', async (t) => {
  const { page } = await visit(t, { headers: { 'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'" } });
  assert.equal(await multiply(page), THREADED);
  assert.deepEqual(page.problems, []);
});

test('where workers are forbidden it runs on one thread', async (t) => {
  const { page } = await visit(t, { headers: { 'Content-Security-Policy': "worker-src 'none'" } });
  assert.equal(await multiply(page), ALONE);
});

test('a host may send the wasm with the wrong type', async (t) => {
  const untyped = (_, response) => response.end(readFileSync('dist/dunlin-relaxed.wasm'));
  const { page } = await visit(t, { isolated: false, routes: { '/dist/dunlin-relaxed.wasm': untyped } });
  assert.equal(await multiply(page), ALONE);
});

test('a script imported from a blob: URL asks for assetPath, and then works', async (t) => {
  const { page } = await visit(t);
  await page.evaluate(async () => {
    const text = await (await fetch('/dist/dunlin.mjs')).text();
    globalThis.ort = await import(URL.createObjectURL(new Blob([text], { type: 'text/javascript' })));
  });
  const setPath = (assetPath) => page.evaluate((assetPath) => Object.assign(ort.env.dunlin, { assetPath }), assetPath);
  await assert.rejects(multiply(page), /env\.dunlin\.assetPath/);
  await setPath('/absent/');
  await assert.rejects(multiply(page), /\/absent\/.*404.*env\.dunlin\.assetPath/);
  await setPath('dist');
  assert.equal(await multiply(page), THREADED);
});

test("it works inside the page's own worker", async (t) => {
  const script = `
    import { env, InferenceSession } from '/dist/dunlin.mjs';
    import { product } from '/tests/api/models.mjs';
    env.wasm.numThreads = 2;
    const { bytes, expectRight } = product();
    InferenceSession.create(bytes).then(expectRight).then(() => env.wasm.numThreads, String).then(postMessage);`;
  const { page } = await visit(t, { routes: { '/own.mjs': script } });
  const answer = () =>
    new Promise((settle) => {
      const worker = new Worker('/own.mjs', { type: 'module' });
      worker.onmessage = worker.onerror = (event) => settle(event.data ?? event.message);
    });
  assert.equal(await page.evaluate(answer), 2);
});

test('a relative URL loads with its external data, and a wrong one names the cause', async (t) => {
  const routes = { '/models/adder.onnx': externalAdder('bias.bin'), '/models/bias.bin': BIAS_FILE };
  const { page } = await visit(t, { routes });
  const load = (url) =>
    page.evaluate(async (url) => {
      const { InferenceSession } = await import('/dist/dunlin.mjs');
      await (await import('/tests/api/models.mjs')).expectAdds(await InferenceSession.create(url));
    }, url);
  await assert.rejects(load('models/absent.onnx'), /models\/absent\.onnx.*404/);
  await assert.rejects(load('/'), /HTML/);
  await load('models/adder.onnx');
});
