// Models behind redirects and signed addresses, and servers that forbid storing.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { InferenceSession } from 'dunlin';
import { serve } from '../../scripts/server.mjs';
import { ADDER_FEEDS, adder, BIAS_FILE, expectAdds, externalAdder, floats, product } from '../api/models.mjs';
import { faultyFile, redirect } from '../support/faulty.mjs';

const addingAll = (value) => adder({ bias: floats([3], [value, value, value]) });

async function host(t, routes) {
  const { url, close } = await serve({ mounts: {}, routes });
  t.after(close);
  return url;
}

/** The session stays open until the test ends, so that a later one could share its model. */
async function biasOf(t, source, options) {
  const session = await InferenceSession.create(source, options);
  t.after(() => session.release());
  return (await session.run(ADDER_FEEDS)).sum.data[0] - 1;
}

/** A file that is refused unless its query is this one. */
const onlyWith = (query, bytes) => (request, response) =>
  new URL(request.url, 'http://localhost').search === query ? response.end(bytes) : response.writeHead(403).end();

test('a redirect that has moved gives the new model, although sizes and validators are equal', async (t) => {
  const latest = redirect();
  const versions = (request, response) => faultyFile(addingAll(+request.url.match(/\d/))).serve(request, response);
  const url = await host(t, { '/latest.onnx': latest.serve, '/v1': versions, '/v2': versions, '/get': versions });
  for (const target of ['/v1', '/v2', '/get?Policy=3', '/get?Policy=4', '/get?v=5&sig=a', '/get?v=6&sig=a', '/v1']) {
    latest.target = target;
    assert.equal(await biasOf(t, `${url}/latest.onnx`), +target.match(/\d/));
  }
});

test('a redirect that is only signed anew is not downloaded again', { timeout: 60_000 }, async (t) => {
  const [latest, file] = [redirect('/blob?X-Amz-Date=1&X-Amz-Signature=a'), faultyFile(addingAll(7), { stall: true })];
  const url = await host(t, { '/latest.onnx': latest.serve, '/blob': file.serve });
  await biasOf(t, `${url}/latest.onnx`);
  latest.target = '/blob?X-Amz-Date=2&X-Amz-Signature=b';
  file.cuts = [10];
  assert.equal(await biasOf(t, `${url}/latest.onnx`), 7);
});

test('a download that breaks off never joins two targets of a redirect', async (t) => {
  const { bytes, expectRight } = product();
  const latest = redirect();
  const first = faultyFile(bytes, { onCut: () => Object.assign(latest, { target: '/v2' }) });
  const second = faultyFile(bytes.map((byte, i) => (i > 2e5 && i < 3e5 ? 0 : byte)));
  const url = await host(t, { '/latest.onnx': latest.serve, '/v1': first.serve, '/v2': second.serve });
  const create = () => {
    [latest.target, first.cuts] = ['/v1', [1e5]];
    return InferenceSession.create(`${url}/latest.onnx`);
  };
  const session = await create();
  await expectRight(session, 1);
  await session.release();
  first.onCut = () => ([latest.target, first.status] = ['/v2', 404]);
  await assert.rejects(create(), /changed on the server/);
});

test('a file that says no-store is read again, whatever its validator', async (t) => {
  const file = faultyFile(undefined, { cacheControl: 'private, no-store' });
  const url = `${await host(t, { '/model.onnx': file.serve })}/model.onnx`;
  for (const bias of [1, 2, 3, 4]) {
    file.bytes = addingAll(bias);
    assert.equal(await biasOf(t, bias > 2 ? await fetch(url) : url), bias);
  }
});

test("external data is found with the model's query, without it, and beside the target of a redirect", async (t) => {
  const graph = externalAdder('bias.bin');
  const url = await host(t, {
    '/token/model.onnx': onlyWith('?sig=a', graph),
    '/token/bias.bin': onlyWith('?sig=a', BIAS_FILE),
    '/alone/model.onnx': onlyWith('?sig=b', graph),
    '/alone/bias.bin': onlyWith('', BIAS_FILE),
    '/latest.onnx': redirect('/token/model.onnx?sig=a').serve,
    '/hub/model.onnx': redirect('/blobs/1?sig=c').serve,
    '/hub/bias.bin': redirect('/blobs/2?sig=d').serve,
    '/blobs/1': onlyWith('?sig=c', graph),
    '/blobs/2': onlyWith('?sig=d', BIAS_FILE),
  });
  for (const path of ['/token/model.onnx?sig=a', '/alone/model.onnx?sig=b', '/latest.onnx']) {
    await expectAdds(await InferenceSession.create(url + path));
    await expectAdds(await InferenceSession.create(await fetch(url + path)));
  }
  await expectAdds(await InferenceSession.create(graph, { externalData: [`${url}/token/bias.bin?sig=a`] }));

  await expectAdds(await InferenceSession.create(`${url}/hub/model.onnx`));
  const response = await fetch(`${url}/hub/model.onnx`);
  await assert.rejects(InferenceSession.create(response), /bias\.bin.*404.*give create the model's URL/);
});
