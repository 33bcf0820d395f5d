// Compiled sites in Chromium, under a sub-path of a host that sets no headers.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { extname, join } from 'node:path';
import { after, before, test } from 'node:test';
import { ROOT, serve } from '../../scripts/server.mjs';
import { colours } from '../site/models.mjs';
import { launchChromium, openPage } from '../support/browser.mjs';
import { commandIn, contentsOf, MNIST } from '../support/command.mjs';
import { eventually, expectClose } from '../support/expect.mjs';
import { faultyFile, redirect } from '../support/faulty.mjs';
import { folderWith } from '../support/folder.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';

const PATH = '/some one/project/';
const DIGITS = JSON.parse(readFileSync('examples/demo/digits.json'));

let browser;
before(async () => {
  browser = await launchChromium(WEBGPU_ARGS);
});
after(() => browser?.close());

/** Compiles a site, and opens an empty page on its host. `routes` may be added to, and override its files. */
async function host(t, files, ...args) {
  const folder = folderWith(t, files);
  const compile = (...more) => commandIn(folder).json(...args, '--out', 'site', ...more);
  compile();
  const routes = {};
  const server = await serve({ mounts: { '/': ROOT, [PATH]: join(folder, 'site') }, routes, isolated: false });
  routes['/'] = '<!doctype html><link rel="icon" href="data:,">';
  t.after(server.close);
  const page = await openPage(browser, server.url);
  page.setDefaultTimeout(300_000); // a software GPU compiles slowly on a busy machine
  t.after(() => page.close());
  return { folder, compile, server, routes, page };
}

async function finished(page) {
  await page.locator('#status.error, #status:text-is("Done.")').waitFor();
  assert.equal(await page.textContent('#status'), 'Done.');
}

test("MNIST's site gives PyTorch's answers on each back end", async (t) => {
  const { page } = await host(t, {}, 'compile', MNIST);
  for (const backend of ['webgpu', 'webgl', 'wasm', 'js']) {
    const [used, logits] = await page.evaluate(
      async ([path, backend, digits]) => {
        const { load, Tensor } = await import(`${path}model.mjs`);
        const session = await load({ executionProviders: [backend] });
        const pixels = Float32Array.from(
          digits.map(({ pixels }) => atob(pixels)).join(''),
          (ink) => ink.charCodeAt(0) / 255,
        );
        const { logits } = await session.run({ image: new Tensor('float32', pixels, [10, 1, 28, 28]) });
        return [session.backend, [...logits.data]];
      },
      [PATH, backend, DIGITS],
    );
    assert.equal(used, backend);
    expectClose(
      logits,
      DIGITS.flatMap((digit) => digit.logits),
    );
  }
  assert.deepEqual(page.problems, []);
});

/** In the page: the weights stay on their way until `letWeightsIn` is called. */
function holdBackWeights() {
  const realFetch = fetch;
  const gate = new Promise((open) => Object.assign(globalThis, { letWeightsIn: open }));
  globalThis.fetch = async (url, init) => {
    const response = await realFetch(url, init);
    if (!String(url).endsWith('.bin')) return response;
    return new Response(response.body.pipeThrough(new TransformStream({ start: () => gate })));
  };
}

test('the kernels run before the weights have arrived, and the answer is from the real ones', async (t) => {
  const { page } = await host(t, {}, 'compile --backend wasm --dim batch=1', MNIST);
  await page.evaluate(holdBackWeights);
  const [rehearsed, first, later] = await page.evaluate(async (path) => {
    const { load, Tensor } = await import(`${path}model.mjs`);
    const [, engine] = /from '\.\/(.+dunlin\.js)'/.exec(await (await fetch(`${path}model.mjs`)).text());
    const { prototype } = (await import(path + engine)).InferenceSession;
    const { run } = prototype;
    const rehearsal = new Promise((resolve) => {
      prototype.run = function (...given) {
        const outputs = run.apply(this, given);
        resolve(outputs);
        return outputs;
      };
    });
    const image = new Tensor('float32', new Float32Array(28 * 28).fill(1), [1, 1, 28, 28]);
    const answer = async () => {
      const session = await load();
      return session.run({ image }).finally(() => session.release());
    };
    const outputs = await Promise.all([rehearsal.finally(letWeightsIn), answer()]);
    return [...outputs, await answer()].map(({ logits }) => [...logits.data]);
  }, PATH);
  assert.notDeepEqual(first, rehearsed);
  assert.deepEqual(first, later);
});

test('every shader compiles before the weights have arrived', async (t) => {
  const { page } = await host(t, {}, 'compile --weights int8 --dim batch=1', MNIST);
  await page.evaluate(holdBackWeights);
  await page.evaluate(async (path) => {
    const { createShaderModule } = GPUDevice.prototype;
    globalThis.shaderCount = 0;
    GPUDevice.prototype.createShaderModule = function (descriptor) {
      shaderCount++;
      return createShaderModule.call(this, descriptor);
    };
    const { load, Tensor } = await import(`${path}model.mjs`);
    const image = new Tensor('float32', new Float32Array(28 * 28), [1, 1, 28, 28]);
    globalThis.answer = load({ executionProviders: ['webgpu'] }).then((session) => session.run({ image }));
  }, PATH);
  await page.waitForFunction('shaderCount > 0');
  const [early, all] = await page.evaluate(async () => {
    const early = shaderCount;
    letWeightsIn();
    await answer;
    return [early, shaderCount];
  });
  assert.equal(all, early);
});

test('after one visit a site has threads, takes an update, and works offline', async (t) => {
  const { compile, server, page } = await host(t, {}, 'compile --backend wasm', MNIST);
  await page.addInitScript(() => Object.defineProperty(navigator, 'hardwareConcurrency', { value: 4 }));
  const visit = async () => {
    await page.goto(server.url + PATH);
    await finished(page);
    await page.getByText('It now works offline').waitFor();
    return page.evaluate('crossOriginIsolated');
  };
  assert.equal(await visit(), false);
  const { shards } = compile('--weights', 'int8', '--name', 'Second');
  assert.equal(await visit(), true);
  const storedShards = () =>
    page.evaluate(async () => {
      const keys = await (await caches.open((await caches.keys())[0])).keys();
      return keys.flatMap(({ url }) => url.match(/weights-.*/) ?? []);
    });
  await page.evaluate(async () => void (await (await navigator.serviceWorker.ready).update()));
  await eventually(async () => assert.deepEqual(await storedShards(), [shards[0].file]));
  assert.deepEqual(page.problems, []);

  await server.close();
  assert.equal(await visit(), true);
  assert.equal(await page.title(), 'Second');
  assert.match(await page.textContent('#backend'), /^wasm, \d+ threads$/);
});

/** What nginx's mime.types has for a site's files. tests/slow/nginx.test.mjs uses the real one. */
const NGINX_TYPES = { '.html': 'text/html', '.css': 'text/css', '.js': 'application/javascript' };

test('a site starts on a host that has no type for .mjs, and outlasts one that is busy or hangs', async (t) => {
  const { folder, server, routes, page } = await host(t, {}, 'compile --backend wasm', MNIST);
  const files = Object.entries(contentsOf(join(folder, 'site')));
  const answerAll = (answer) => {
    for (const [name, bytes] of files) routes[PATH + name] = answer(name, bytes);
    routes[PATH] = routes[`${PATH}index.html`];
  };
  answerAll((name, bytes) => (_, response) => {
    response.writeHead(200, { 'Content-Type': NGINX_TYPES[extname(name)] ?? 'application/octet-stream' }).end(bytes);
  });
  await page.goto(server.url + PATH);
  assert.deepEqual(page.problems, []);
  await page.getByText('It now works offline').waitFor();
  assert.equal(await page.evaluate(async () => (await (await import('./model.js')).load()).backend), 'wasm');

  for (const fault of [{ status: 503 }, { stall: true, cuts: [10] }]) {
    answerAll((_, bytes) => faultyFile(bytes, structuredClone(fault)).serve);
    assert.equal((await page.goto(server.url + PATH, { timeout: 60_000 })).status(), 200);
    await finished(page);
  }
});

test("a site's shards are found although its graph comes by a redirect", async (t) => {
  const filled = (value) => ({ type: 'float32', dims: [1.1e6], data: new Float32Array(1.1e6).fill(value) });
  const bytes = model({
    inputs: { x: ['float32', [1]] },
    outputs: { y: ['float32'] },
    weights: { a: filled(1), b: filled(2) },
    nodes: [node('Sum', ['x', 'a', 'b'], ['y'])],
  });
  const { folder, routes, page } = await host(t, { 'm.onnx': bytes }, 'compile m.onnx --backend wasm');
  const { graph, shards } = JSON.parse(readFileSync(join(folder, 'site/dunlin.json')));
  routes[PATH + graph.file] = redirect('/blob?sig=a').serve;
  routes['/blob'] = readFileSync(join(folder, 'site', graph.file));
  const last = await page.evaluate(async (path) => {
    const { load, Tensor } = await import(`${path}model.mjs`);
    return (await (await load()).run({ x: new Tensor('float32', [4]) })).y.data.at(-1);
  }, PATH);
  assert.deepEqual([shards.length, last], [2, 7]);
});

/** A wide picture, blue but for a middle of this colour. */
const picture = (colour) =>
  `<svg xmlns="http://www.w3.org/2000/svg" width="64" height="16"><path d="M0 0h64v16H0z" fill="#00f"/><path d="M20 0h24v16H20z" fill="${colour}"/></svg>`;
const LABELS = ['</script><b>red', '<img src=x onerror=alert(1)>', '{{engine}} $& blue'];
const guessesOn = (page) => page.locator('#guesses li > *').allTextContents();

test('a classifier crops and normalises its picture, and its labels stay text', async (t) => {
  const files = { 'm.onnx': colours(), 'labels.txt': LABELS.join('\n'), 'red.svg': picture('#f30') };
  const flags = '--labels labels.txt --sample red.svg --scale 1/51 --mean 1,0.5,-2 --std 2,1,8';
  const { server, page } = await host(t, files, `compile m.onnx ${flags} --name`, '<u>{{name}}');
  await page.goto(`${server.url + PATH}?backend=webgpu`);
  await finished(page);
  assert.deepEqual(await guessesOn(page), [LABELS[0], '2.00', LABELS[1], '0.50', LABELS[2], '0.25']);
  assert.equal(await page.textContent('h1'), '<u>{{name}}');
  assert.equal(await page.locator('img, u, i').count(), 0);
  assert.equal(await page.textContent('#backend'), 'webgpu');
  assert.equal(await page.locator('#gpu-times li').count(), 10);
  assert.deepEqual(page.problems, []);
});

test('a classifier takes a file or a URL, and explains a bad one', async (t) => {
  const files = { 'm.onnx': colours(true), 'labels.json': '["red", "green", "blue"]', 'green.svg': picture('#0f0') };
  const { folder, server, page } = await host(t, files, 'compile m.onnx --labels labels.json --softmax');
  await page.goto(server.url + PATH);
  await page.setInputFiles('#file', join(folder, 'labels.json'));
  assert.match(await page.textContent('#status.error'), /not a picture/);
  await page.setInputFiles('#file', join(folder, 'green.svg'));
  await page.getByText('Done.').waitFor();
  assert.deepEqual(await guessesOn(page), ['green', '57.6%', 'red', '21.2%', 'blue', '21.2%']);

  await page.fill('#url', 'absent.png');
  await page.getByText('Classify').click();
  assert.match(await page.textContent('#status.error'), /absent\.png.*404/);
  await page.fill('#url', `data:image/svg+xml,${encodeURIComponent(picture('#f00'))}`);
  await page.getByText('Classify').click();
  await page.getByText('Done.').waitFor();
  assert.equal((await guessesOn(page))[0], 'red');
});
