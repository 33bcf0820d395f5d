// Models on disk and on a server.
import assert from 'node:assert/strict';
import { join, relative } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { InferenceSession } from 'dunlin';
import { serve } from '../../scripts/server.mjs';
import { adder, BIAS_FILE, expectAdds, externalAdder, product } from '../api/models.mjs';
import { folderWith } from '../support/folder.mjs';

const FILES = { 'a #1%.onnx': externalAdder('data/b #2.bin'), 'data/b #2.bin': BIAS_FILE };

test('loads a path, with the external data beside it', async (t) => {
  const path = join(folderWith(t, FILES), 'a #1%.onnx');
  for (const source of [path, relative('.', path), pathToFileURL(path), pathToFileURL(path).href]) {
    await expectAdds(await InferenceSession.create(source));
  }
});

test('loads a URL, with the external data beside it', async (t) => {
  const { url, close } = await serve({ mounts: { '/models/': folderWith(t, FILES) } });
  t.after(close);
  await expectAdds(await InferenceSession.create(`${url}/models/${encodeURIComponent('a #1%.onnx')}?version=2`));
});

test('takes external data as a plain path or URL', async (t) => {
  const path = join(folderWith(t, { 'bias.bin': BIAS_FILE }), 'bias.bin');
  for (const file of [path, pathToFileURL(path)]) {
    await expectAdds(await InferenceSession.create(externalAdder('bias.bin'), { externalData: [file] }));
  }
});

test("reads no external data outside the model's folder", async (t) => {
  const folder = folderWith(t, { 'inner/model.onnx': externalAdder('../bias.bin'), 'bias.bin': BIAS_FILE });
  await assert.rejects(InferenceSession.create(join(folder, 'inner/model.onnx')), /\.\.\/bias\.bin/);
});

test('takes an escaped ".." in an external name literally', async (t) => {
  const files = { 'inner/model.onnx': externalAdder('%2e%2e/bias.bin'), 'inner/%2e%2e/bias.bin': BIAS_FILE };
  const folder = folderWith(t, { ...files, 'bias.bin': new Uint8Array(BIAS_FILE.length) });
  await expectAdds(await InferenceSession.create(join(folder, 'inner/model.onnx')));
});

test('names the file that is missing', async (t) => {
  const folder = folderWith(t, { 'model.onnx': externalAdder('bias.bin') });
  await assert.rejects(InferenceSession.create(join(folder, 'absent.onnx')), /absent\.onnx.*no such file/);
  await assert.rejects(InferenceSession.create(join(folder, 'model.onnx')), /bias\.bin.*no such file/);
});

test('reports a 404 and a dropped connection, and goes on', async (t) => {
  const { bytes } = product();
  function drop(request, response) {
    response.writeHead(200, { 'Content-Length': bytes.length });
    response.write(bytes.subarray(0, 100_000), () => request.socket.destroy());
  }
  const { url, close } = await serve({ mounts: {}, routes: { '/dropped.onnx': drop, '/adder.onnx': adder() } });
  t.after(close);
  await assert.rejects(InferenceSession.create(`${url}/absent.onnx`), /absent\.onnx.*404/);
  await assert.rejects(InferenceSession.create(`${url}/dropped.onnx`), /cannot load .*dropped\.onnx/);
  await expectAdds(await InferenceSession.create(`${url}/adder.onnx`));
});
