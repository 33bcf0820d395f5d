// The persistent cache, across reloads of a page.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { product } from '../api/models.mjs';
import { useChromium } from '../support/browser.mjs';
import { eventually } from '../support/expect.mjs';
import { faultyFile } from '../support/faulty.mjs';

const visit = useChromium({ before, after });

const PIECE = 1 << 22;
const { bytes } = product(1600, 1600);

async function setUp(t, settings) {
  const file = faultyFile(bytes, settings);
  const { page, server } = await visit(t, { routes: { '/model.onnx': file.serve } });
  const url = `${server.url}/model.onnx`;
  /** Loads and checks the model in a new page, after `prepare`. Gives the requests that it made. */
  async function load({ shape = [1600, 1600], cache = true, prepare } = {}) {
    file.asked.length = 0;
    await page.reload();
    if (prepare) await page.evaluate(prepare);
    await page.evaluate(
      async ({ shape, cache }) => {
        const { InferenceSession } = await import('/dist/dunlin.mjs');
        const session = await InferenceSession.create('model.onnx', { cache });
        await (await import('/tests/api/models.mjs')).product(...shape).expectRight(session, 1);
      },
      { shape, cache },
    );
    return file.asked;
  }
  const call = (method, ...args) =>
    page.evaluate(
      async ([method, args]) => (await import('/dist/dunlin.mjs')).modelCache[method](...args),
      [method, args],
    );
  return { file, load, call, url };
}

test('a cached model is checked with the server, and not downloaded again', async (t) => {
  const { file, load, call, url } = await setUp(t, { stall: true });
  await load({ cache: false });
  assert.deepEqual(await call('list'), []);
  await load();
  assert.deepEqual(await call('list'), [{ url, bytes: bytes.length, complete: true }]);
  file.cuts = [10];
  assert.deepEqual(await load(), ['all']);

  Object.assign(file, { tag: '"2"', bytes: product(9, 5).bytes });
  await load({ shape: [9, 5] });
  assert.deepEqual(await call('list'), [{ url, bytes: file.bytes.length, complete: true }]);
  await call('clear', 'other.onnx');
  assert.equal((await call('list')).length, 1);
  await call('clear', 'model.onnx');
  assert.deepEqual(await call('list'), []);
});

test('the cache stands in for a server that is down, but not for one that says 404', async (t) => {
  const { file, load, call } = await setUp(t, { gzip: true });
  await load();
  file.status = 404;
  await assert.rejects(load(), /404/);
  file.down = true;
  await load();
  await call('clear');
  await assert.rejects(load(), /cannot load/);
});

for (const ranges of [true, false]) {
  test(`an interrupted download goes on after a reload, ${ranges ? 'with' : 'without'} ranges`, async (t) => {
    const { load, call, url } = await setUp(t, { ranges, cuts: [1.9 * PIECE], stall: true });
    const interrupted = assert.rejects(load(), /navigation/);
    await eventually(async () => assert.deepEqual(await call('list'), [{ url, bytes: PIECE, complete: false }]));
    assert.deepEqual(await load(), ['all', `bytes=${PIECE}-`]);
    assert.equal((await call('list'))[0].complete, true);
    await interrupted;
  });
}

test('a corrupt piece is fetched again, and mended', async (t) => {
  const { load } = await setUp(t);
  await load();
  async function corrupt() {
    const store = await caches.open('dunlin-models');
    const key = (await store.keys())[1];
    const piece = await store.match(key);
    const data = new Uint8Array(await piece.arrayBuffer());
    data[1003] ^= 0x40;
    await store.put(key, new Response(data, piece));
  }
  assert.deepEqual(await load({ prepare: corrupt }), ['all', `bytes=${PIECE}-`]);
  assert.deepEqual(await load(), ['all']);
});

test('a full or missing cache leaves the network', async (t) => {
  const { load, call } = await setUp(t);
  const fill = () => {
    Cache.prototype.put = () => Promise.reject(new DOMException('full', 'QuotaExceededError'));
  };
  await load({ prepare: fill });
  await load({ prepare: () => delete globalThis.caches });
  assert.deepEqual(await call('list'), []);
});

test('a file that turns out to be cut short is not kept', async (t) => {
  const { load, call } = await setUp(t, { bytes: bytes.subarray(0, 5e6), length: false });
  await assert.rejects(load(), /cannot load/);
  assert.deepEqual(await call('list'), []);
});
