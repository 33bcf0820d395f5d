// When the cache's copy of a model is used, and when it must not be.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { adder, externalAdder, floats } from '../api/models.mjs';
import { serve, useChromium } from '../support/browser.mjs';
import { faultyFile, redirect } from '../support/faulty.mjs';
import { bytesOf } from '../support/onnx.mjs';

const visit = useChromium({ before, after });

const addingAll = (value) => adder({ bias: floats([3], [value, value, value]) });
const biasFile = (value) => bytesOf(new Float32Array(4).fill(value));

async function setUp(t, files) {
  const routes = Object.fromEntries(Object.entries(files).map(([path, file]) => [path, file.serve]));
  const { page } = await visit(t, { routes });
  const warnings = [];
  page.on('console', (message) => message.type() === 'warning' && warnings.push(message.text()));
  /** What the adder at this address adds, in a new page. */
  async function biasOf(address) {
    warnings.length = 0;
    await page.reload();
    return page.evaluate(async (address) => {
      const { InferenceSession, Tensor } = await import('/dist/dunlin.mjs');
      const session = await InferenceSession.create(address, { cache: true, signal: AbortSignal.timeout(60_000) });
      return (await session.run({ x: new Tensor('float32', [0, 0, 0], [1, 3]) })).sum.data[0];
    }, address);
  }
  const stored = () => page.evaluate(async () => (await (await import('/dist/dunlin.mjs')).modelCache.list()).length);
  return { page, biasOf, warnings, stored };
}

test('a moved redirect is followed after a reload, and a new signature downloads nothing', async (t) => {
  const [latest, second] = [redirect('/v1'), faultyFile(addingAll(2), { stall: true })];
  const { biasOf } = await setUp(t, { '/latest': latest, '/v1': faultyFile(addingAll(1)), '/v2': second });
  assert.equal(await biasOf('/latest'), 1);
  latest.target = '/v2?se=1&sig=a';
  assert.equal(await biasOf('/latest'), 2);
  [latest.target, second.cuts] = ['/v2?se=2&sig=b', [10]];
  assert.equal(await biasOf('/latest'), 2);
});

// Never write the fixture again. It is what version 0.1.0 stored of addingAll(1), whose ETag was "1", both for
// /model.onnx and for a /latest that redirected there.
test('a cache that version 0.1.0 wrote still opens, but not for a redirect that has moved', async (t) => {
  const [file, latest] = [faultyFile(addingAll(1), { stall: true, cuts: [10] }), faultyFile(undefined, { down: true })];
  const moved = redirect('/v2');
  const either = { serve: (...exchange) => (latest.down ? latest : moved).serve(...exchange) };
  const { page, biasOf } = await setUp(t, { '/model.onnx': file, '/latest': either, '/v2': faultyFile(addingAll(2)) });
  await page.evaluate(
    async (pieces) => {
      const store = await caches.open('dunlin-models');
      for (const { key, label, body } of pieces) {
        const response = new Response(
          Uint8Array.from(atob(body), (byte) => byte.charCodeAt(0)),
          { headers: { label } },
        );
        await store.put(key.replace('PORT', location.port), response);
      }
    },
    JSON.parse(readFileSync('tests/api/cache-0.1.0.json')),
  );
  assert.deepEqual([await biasOf('/model.onnx'), await biasOf('/latest')], [1, 1]);
  latest.down = false;
  assert.equal(await biasOf('/latest'), 2);
});

test('no-store is obeyed, with a warning, and removes the earlier copy', async (t) => {
  const file = faultyFile(addingAll(1));
  const { biasOf, warnings, stored } = await setUp(t, { '/model.onnx': file });
  await biasOf('/model.onnx');
  assert.deepEqual([await stored(), warnings], [1, []]);
  Object.assign(file, { bytes: addingAll(2), cacheControl: 'no-store' });
  assert.deepEqual([await biasOf('/model.onnx'), await stored()], [2, 0]);
  assert.match(String(warnings), /model\.onnx is not stored.*no-store/);
});

test('the copy stands in for a server that is busy or hangs, which is waited for once', async (t) => {
  const [graph, weights] = [faultyFile(externalAdder('bias.bin')), faultyFile(biasFile(1))];
  const { biasOf, warnings } = await setUp(t, { '/model.onnx': graph, '/bias.bin': weights });
  await biasOf('/model.onnx');
  for (const fault of [{ status: 503 }, { status: 429 }, { silent: true }]) {
    Object.assign(graph, fault);
    assert.equal(await biasOf('/model.onnx'), 1);
    assert.match(String(warnings), /using the stored copy of .*model\.onnx: the server/);
  }
  assert.equal(weights.asked.length, 1);
});

test('a new graph never meets the stored weights of the old one', async (t) => {
  const [graph, weights] = [faultyFile(externalAdder('bias.bin')), faultyFile(biasFile(1))];
  const { biasOf } = await setUp(t, { '/model.onnx': graph, '/bias.bin': weights });
  await biasOf('/model.onnx');
  graph.tag = '"2"';
  Object.assign(weights, { tag: '"2"', bytes: biasFile(2), down: true });
  await assert.rejects(biasOf('/model.onnx'), /cannot load .*bias\.bin/);
  await assert.rejects(biasOf('/model.onnx'), /cannot load .*bias\.bin/);
  weights.down = false;
  assert.equal(await biasOf('/model.onnx'), 2);
  weights.down = true;
  assert.equal(await biasOf('/model.onnx'), 2);
});

test('an ETag that CORS hides gets a warning that names the cure, and a copy for outages alone', async (t) => {
  const file = faultyFile(addingAll(1));
  const other = await serve({ headers: { 'Access-Control-Allow-Origin': '*' }, routes: { '/model.onnx': file.serve } });
  t.after(other.close);
  const { biasOf, warnings } = await setUp(t, {});
  const url = `${other.url}/model.onnx`;
  await biasOf(url);
  assert.match(String(warnings), /model\.onnx is downloaded at each load.*Access-Control-Expose-Headers: ETag/);
  file.bytes = addingAll(2);
  assert.equal(await biasOf(url), 2);
  file.down = true;
  assert.equal(await biasOf(url), 2);
});
