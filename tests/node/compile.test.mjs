// dunlin compile, and the folders that it writes.
import assert from 'node:assert/strict';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { InferenceSession, memoryUsage, Tensor, Trainer } from 'dunlin';
import * as peer from 'onnxruntime-web';
import { product } from '../api/models.mjs';
import { colours, layers, npy } from '../site/models.mjs';
import { commandIn, contentsOf } from '../support/command.mjs';
import { expectClose } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';
import { shell } from '../support/shell.mjs';

const ramp = (rows) =>
  new Tensor(
    'float32',
    Float32Array.from({ length: 64 * rows }, (_, i) => Math.cos(i)),
    [rows, 8, 8],
  );
const original = await InferenceSession.create(layers());

function workspace(t, files) {
  const folder = folderWith(t, { 'layers.onnx': layers(), ...files });
  return { folder, site: join(folder, 'site'), dunlin: commandIn(folder) };
}

const importSite = (site) => import(pathToFileURL(join(site, 'model.mjs')));

test('a fixed dimension lets shape arithmetic fold, and a free one does not', async (t) => {
  const { folder, site, dunlin } = workspace(t);
  const fixed = dunlin.json('compile layers.onnx --out fixed --dim batch=2');
  assert.deepEqual(
    [fixed.inputs[0].shape, fixed.outputs[0].shape],
    [
      [2, 8, 8],
      [2, 64],
    ],
  );
  assert.deepEqual(dunlin.json('inspect fixed').operators, { MatMul: 2, Reshape: 1 });
  assert.ok(fixed.after.bytes < fixed.before.bytes - 3500, 'the unused weight is dropped');

  assert.equal(dunlin.json('compile layers.onnx --out site').after.nodes, 6);
  for (const [place, rows] of [
    [join(folder, 'fixed'), 2],
    [site, 5],
  ]) {
    const session = await (await importSite(place)).load({ executionProviders: ['wasm'] });
    const x = ramp(rows);
    assert.deepEqual((await session.run({ x })).y.data, (await original.run({ x })).y.data);
  }
});

for (const [weights, opset, bound] of [
  ['float16', 17, 1e-3],
  ['int8', 17, 0.01],
  ['int8', 9, 0.01],
  ['int4', 9, 0.15],
]) {
  test(`${weights} weights at opset ${opset} give valid ONNX, with the error that is reported`, async (t) => {
    const x = ramp(3);
    const { site, dunlin } = workspace(t, { 'old.onnx': layers(opset), 'x.npy': npy('<f4', '(3, 8, 8)', x.data) });
    const { errors, graph, placement } = dunlin.json(
      `compile old.onnx --out site --backend wasm --weights ${weights} --input x.npy`,
    );
    const [actual, expected] = [await (await (await importSite(site)).load()).run({ x }), await original.run({ x })];
    const relative =
      Math.hypot(...actual.y.data.map((y, i) => y - expected.y.data[i])) / Math.hypot(...expected.y.data);
    assert.ok(relative > bound / 20 && relative < bound, `${relative}`);
    expectClose([errors[0].relative], [relative], 1e-2);
    assert.deepEqual(actual.masked.data, expected.masked.data);
    const operators = placement.wasm.flatMap(({ nodes }) => nodes.map(({ operator }) => operator));
    assert.deepEqual(
      operators.filter((name) => /Cast|Dequantize|^Mul/.test(name)),
      [],
      'no run decodes weights',
    );
    shell(
      `.cache/python/bin/python -c 'import onnx, sys; onnx.checker.check_model(sys.argv[1], True)' "${join(site, graph.file)}"`,
    );
  });
}

const MOST_FILE_BYTES = 25 << 20;
const largestFileIn = (site) => Math.max(...Object.values(contentsOf(site)).map(({ length }) => length));

test('a tensor too large for a file is split, and is one weight again once loaded', async (t) => {
  const { bytes, expectRight } = product(1500, 4501);
  const { site, dunlin } = workspace(t, { 'large.onnx': bytes });
  const { graph, shards } = dunlin.json('compile large.onnx --out site --backend wasm');
  assert.ok(bytes.length > MOST_FILE_BYTES && largestFileIn(site) <= MOST_FILE_BYTES);

  const before = (await memoryUsage()).cpuBytes;
  const session = await InferenceSession.create(join(site, graph.file));
  assert.ok((await memoryUsage()).cpuBytes - before < 1.1 * bytes.length, 'it is held once');
  await expectRight(session, 2);

  const read = (file) => readFileSync(join(site, file));
  const externalData = shards.map(({ file }) => ({ path: file, data: read(file) }));
  peer.env.wasm.numThreads = 1;
  const other = await peer.InferenceSession.create(read(graph.file), { externalData });
  await expectRight({ run: ({ x }) => other.run({ x: new peer.Tensor(x.data, x.dims) }) }, 2);

  const trainer = await Trainer.create(join(site, graph.file), { loss: 'mse', optimizer: { name: 'sgd' } });
  assert.deepEqual(trainer.weightMetadata[0].shape, [1500, 4501]);
  await expectRight(await InferenceSession.create(await trainer.export()), 2);
});

test('a site has only the files of its back ends, the same bytes each time, and right types', (t) => {
  const app = `import { load, Tensor } from './site/model.mjs';
    const session = await load();
    export const y: Float32Array = (await session.run({ x: new Tensor('float32', [0], [1]) })).y.data;
    // @ts-expect-error: the input is x
    session.run({ z: new Tensor('float32', [0], [1]) });`;
  const { folder, site, dunlin } = workspace(t, { 'app.mts': app, 'elsewhere/layers.onnx': layers() });
  dunlin.text('compile layers.onnx --out site --backend js --weights int4');
  commandIn(join(folder, 'elsewhere')).text('compile layers.onnx --out other --backend js --weights int4');
  const files = contentsOf(site);
  assert.deepEqual(contentsOf(join(folder, 'elsewhere/other')), files);
  assert.ok(!Object.keys(files).some((name) => name.endsWith('.wasm')));
  shell(
    `"${resolve('node_modules/.bin/tsc')}" --noEmit --strict --module nodenext --target es2022 --lib es2022,dom app.mts`,
    folder,
  );
});

test("compiling again replaces the site's own files, and never another's", (t) => {
  const { folder, site, dunlin } = workspace(t, { 'mine/notes.txt': 'mine', 'broken.onnx': layers().subarray(0, 999) });
  dunlin.fails(/mine is not empty, and dunlin did not write it/, 'compile layers.onnx --out mine');
  assert.deepEqual(Object.keys(contentsOf(join(folder, 'mine'))), ['notes.txt']);

  const first = dunlin.json('compile layers.onnx --out site --backend js');
  writeFileSync(join(site, 'CNAME'), 'example.org');
  const before = contentsOf(site);
  dunlin.fails(/broken\.onnx.*cut off/, 'compile broken.onnx --out site');
  assert.deepEqual(contentsOf(site), before);

  dunlin.text('compile layers.onnx --out site --backend webgpu --weights int8 --no-service-worker');
  const { files } = JSON.parse(readFileSync(join(site, 'dunlin.json')));
  assert.deepEqual(Object.keys(contentsOf(site)), [...Object.keys(files), 'CNAME', 'dunlin.json'].sort());
  assert.ok(!existsSync(join(site, first.shards[0].file)) && !existsSync(join(site, 'service-worker.js')));

  appendFileSync(join(site, 'index.html'), '<p>An edit');
  const edited = contentsOf(site);
  dunlin.fails(/index\.html has been edited/, 'compile layers.onnx --out site');
  assert.deepEqual(contentsOf(site), edited);
});

test('each mistake gets one line that names it, and writes nothing', (t) => {
  const odd = model({ outputs: { y: ['float32'] }, nodes: [node('Frobnicate', [], ['y'])] });
  const { site, dunlin } = workspace(t, {
    'odd.onnx': odd,
    'colours.onnx': colours(false, 'side'),
    'two.txt': 'red\ngreen\n',
  });
  for (const [line, cause] of [
    ['absent.onnx', /cannot read absent\.onnx: no such file/],
    ['odd.onnx', /not supported: Frobnicate/],
    ['layers.onnx --dim bach=1', /no free dimension "bach"; it has "batch"/],
    ['layers.onnx --shape x=1,8,9', /shape \[1,8,9\], but the model takes \[batch,8,8\]/],
    ['layers.onnx --backend wasm,cuda', /some of webgpu, webgl, wasm, js/],
    ['colours.onnx --labels two.txt', /needs the picture's size.*--shape/],
    ['colours.onnx --labels two.txt --dim side=8', /2 labels, but the model gives 3 scores/],
  ])
    dunlin.fails(cause, `compile ${line} --out site`);
  assert.ok(!existsSync(site));
});

// Never write this fixture again: it stands for the sites that people have already compiled.
test('a site of format 1 opens, and one of a later format is refused', (t) => {
  const fixture = resolve('tests/site/format-1');
  const manifest = JSON.parse(readFileSync(join(fixture, 'dunlin.json')));
  const { dunlin } = workspace(t, {
    'x.npy': npy('<f4', '(1, 8, 8)', ramp(1).data),
    'later/dunlin.json': JSON.stringify({ ...manifest, format: 2 }),
  });
  const [y] = dunlin.json('run', fixture, 'x.npy').outputs;
  expectClose(y.data.slice(0, 4), [-4.688479, -0.458578, -3.899228, -7.38383]); // from onnxruntime
  dunlin.fails(/has format 2, and this dunlin reads up to 1/, 'compile layers.onnx --out later');
});
