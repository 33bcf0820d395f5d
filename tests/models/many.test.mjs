// Many sessions of the 352 MB CLIP image model in Chromium, judged by the resident size of the page's process.
import assert from 'node:assert/strict';
import { createReadStream, existsSync, readFileSync, statSync } from 'node:fs';
import { freemem } from 'node:os';
import { basename } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import { findCases } from '../conformance/suite.mjs';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { eventually } from '../support/expect.mjs';

const CLIP = findCases('.cache/workloads').find(({ name }) => basename(name) === 'clip');
const FILE = `${CLIP.folder}/model.onnx`;
const FILE_BYTES = statSync(FILE).size;
const MB = 1e6;

const needs = (bytes) => ({
  skip: !existsSync('/proc') ? 'it reads /proc' : freemem() < bytes && `it needs ${bytes / MB} MB of free memory`,
});

/** CLIP with a `model_version` at its end, which makes it another model with the same answers. */
async function sendVariant(request, response) {
  const version = Uint8Array.of(5 << 3, Number(request.url.split('?')[1]));
  async function* parts() {
    yield* createReadStream(FILE, { highWaterMark: 1 << 20 });
    yield version;
  }
  response.writeHead(200, { 'Content-Length': FILE_BYTES + version.length, 'Cache-Control': 'no-store' });
  await pipeline(Readable.from(parts(), { objectMode: false }), response);
}

/** Gives the page `ort`, and `expectRight(session)`. */
async function prepare({ workload, proxy }) {
  const { fetchBytes, readTensors } = await import('/tests/conformance/case.mjs');
  const { check } = await import('/bench/timing.mjs');
  const ort = await import('/dist/dunlin.mjs');
  Object.assign(ort.env.wasm, { numThreads: 2, proxy });
  const read = (role) => Promise.all(workload.dataSets.map((set) => readTensors(ort, set[role], fetchBytes)));
  const [feeds, answers] = [await read('inputs'), await read('outputs')];
  let runs = 0;
  async function expectRight(session) {
    const set = runs++ % feeds.length;
    check(await session.run(feeds[set]), answers[set], workload.tolerance);
  }
  Object.assign(globalThis, { ort, expectRight, sessions: [] });
}

/** A page in a browser of its own. `resident()` gives its process's present and peak size. */
async function visit(t, { isolated = true, proxy = false } = {}) {
  const [browser, server] = [await launchChromium(), await serve({ isolated, routes: { '/variant': sendVariant } })];
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await openPage(browser, server.url);
  await page.evaluate(prepare, { workload: CLIP, proxy });
  const devtools = await browser.newBrowserCDPSession();
  async function resident() {
    const { processInfo } = await devtools.send('SystemInfo.getProcessInfo');
    const sizes = processInfo
      .filter(({ type }) => type === 'renderer')
      .map(({ id }) => readFileSync(`/proc/${id}/status`, 'utf8'))
      .map((status) => ['RSS', 'HWM'].map((name) => 1024 * new RegExp(`Vm${name}:\\s*(\\d+)`).exec(status)[1]));
    const [now, peak] = sizes.reduce((a, b) => (b[1] > a[1] ? b : a));
    return { now, peak };
  }
  return { page, resident };
}

function expectUnder(t, what, bytes, megabytes) {
  t.diagnostic(`${what}: ${(bytes / MB).toFixed(1)} MB`);
  assert.ok(bytes < megabytes * MB, `${what} is ${bytes} bytes`);
}

const WAYS = [true, false].flatMap((isolated) => [
  { isolated, atOnce: false },
  { isolated, atOnce: true },
  { isolated, atOnce: true, proxy: true },
]);

for (const way of WAYS) {
  test(`sixteen sessions from one blob: URL, with ${JSON.stringify(way)}`, needs(2000 * MB), async (t) => {
    const { page, resident } = await visit(t, way);
    await page.evaluate(
      async ({ file, atOnce }) => {
        const url = URL.createObjectURL(await (await fetch(file)).blob());
        const create = () => ort.InferenceSession.create(url);
        globalThis.createRest = async () => {
          while (sessions.length < 16) sessions.push(await create());
          URL.revokeObjectURL(url);
        };
        sessions.push(...(await Promise.all(Array.from({ length: atOnce ? 16 : 1 }, create))));
        if (atOnce) URL.revokeObjectURL(url);
        await expectRight(sessions[0]);
      },
      { file: `/${FILE}`, atOnce: way.atOnce },
    );
    const first = await resident();
    await page.evaluate(() => createRest().then(() => Promise.all(sessions.map(expectRight))));
    const { now, peak } = await resident();
    assert.ok(now > FILE_BYTES, 'this is not the process that holds the model');
    expectUnder(t, 'the peak', peak, 1000);
    if (!way.atOnce) expectUnder(t, 'each further session', (now - first.now) / 15, 10);
    assert.deepEqual(page.problems, []);
  });
}

test('thirteen different models are open together', needs(7000 * MB), async (t) => {
  const { page, resident } = await visit(t);
  const { cpuBytes } = await page.evaluate(async () => {
    while (sessions.length < 13) sessions.push(await ort.InferenceSession.create(`/variant?${sessions.length}`));
    for (const session of sessions) await expectRight(session);
    return ort.memoryUsage();
  });
  assert.ok(cpuBytes > 12.9 * FILE_BYTES, `only ${cpuBytes} bytes are in use`);
  expectUnder(t, 'the peak', (await resident()).peak, 6000);
});

test('fifty rounds of create, run and release leave the memory as it was', needs(2000 * MB), async (t) => {
  const { page, resident } = await visit(t);
  const start = await resident();
  await page.evaluate(async () => {
    for (let round = 0; round < 50; round++) {
      const session = await ort.InferenceSession.create(`/variant?${round}`);
      await expectRight(session);
      await session.release();
    }
  });
  const ended = Date.now();
  expectUnder(t, 'the peak', (await resident()).peak, 1500);
  await eventually(async () => assert.ok((await resident()).now < start.now + 100 * MB), 60_000);
  const { now } = await resident();
  t.diagnostic(
    `${Math.round(start.now / MB)} MB at the start; ${Math.round(now / MB)} MB after ${Date.now() - ended} ms`,
  );
});
