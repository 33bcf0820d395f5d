// dunlin/media's tensors and labels, in Node. tests/browser/media.test.mjs has the canvases and the GPU.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { InferenceSession } from 'dunlin';
import { autoWindow, openImage, toLabels, toTensor } from 'dunlin/media';
import { compareWithReferences, FOLDER } from '../media/references.mjs';
import { model, node } from '../support/onnx.mjs';

const raster = (width, maxValue, ...channels) => ({ width, height: channels[0].length / width, channels, maxValue });

test('tensors agree with Pillow and torchvision', async (t) => {
  const open = async (bytes) => (await openImage(bytes)).read();
  t.diagnostic(JSON.stringify(await compareWithReferences((name) => readFileSync(`${FOLDER}/${name}`), open)));
});

test("a window is in the file's units, and padding repeats the edge", () => {
  const deep = raster(3, 65535, new Uint16Array(3), Uint16Array.of(50, 1100, 4000));
  const { tensor, mapping } = toTensor(deep, { channels: [1], window: [100, 2100], multiple: 2 });
  assert.deepEqual(
    [tensor.dims, [...tensor.data]],
    [
      [1, 1, 2, 4],
      [0, 0.5, 1, 1, 0, 0.5, 1, 1],
    ],
  );
  assert.deepEqual(toLabels(tensor, { mapping, threshold: 0.25 }), raster(3, 255, Uint8Array.of(0, 1, 1)));
  assert.deepEqual(autoWindow(deep, [0, 1], [0, 50]), [
    [0, 1],
    [50, 1100],
  ]);
  assert.deepEqual([...toTensor(raster(2, 1, Float32Array.of(-3, 900)), { channels: 'grey' }).tensor.data], [-3, 900]);
});

test('a small output is interpolated before it is judged', () => {
  const { mapping } = toTensor(raster(8, 255, new Uint8Array(8 * 12)), { width: 2, height: 3 });
  const scores = { type: 'float32', dims: [3, 2], data: Float32Array.of(0, 1, 1, 2, 2, 3) };
  const along = (pixel, length) => Math.min(Math.max((pixel + 0.5) / 4 - 0.5, 0), length - 1);
  const expected = new Uint8Array(8 * 12).map((_, i) => along(i % 8, 2) + along(i >> 3, 3) > 1.6);
  assert.deepEqual(toLabels(scores, { mapping, threshold: 1.6 }).channels, [expected]);
});

test('a mapping carries points both ways', () => {
  const { mapping } = toTensor(raster(40, 255, new Uint8Array(40 * 20)), { width: 10, height: 10, fit: 'letterbox' });
  assert.deepEqual(
    [mapping.toSource(5, 2), mapping.toTensor(40, 20)],
    [
      [20, 0],
      [10, 7],
    ],
  );
});

test("halves are rounded as the engine's Cast rounds them", async () => {
  const values = Float32Array.from(
    { length: 4000 },
    (_, i) => (i % 2 ? -1 : 1) * (1 + (i % 97) / 2048) * 2 ** ((i % 45) - 27),
  );
  const cast = model({
    inputs: { x: ['float32'] },
    outputs: { y: ['float16'] },
    nodes: [node('Cast', ['x'], ['y'], { to: 10 })],
  });
  const as = (type) => toTensor(raster(values.length, 1, values), { channels: [0], type }).tensor;
  const { y } = await (await InferenceSession.create(cast)).run({ x: as('float32') });
  assert.deepEqual(as('float16').data, new Uint16Array(y.data.buffer));
});

test('wrong options are refused by name', () => {
  const picture = raster(2, 255, new Uint8Array(4), new Uint8Array(4));
  for (const [options, cause] of [
    [{ channels: 'rgb' }, /asks for rgb, and the picture has 2/],
    [{ width: 1.5 }, /width must be a whole number/],
    [{ fit: 'cover' }, /fit must be one of stretch, crop, letterbox/],
    [{ mean: [1, 2, 3] }, /mean has 3 values, for 1 channel/],
    [{ window: [4, 4] }, /window must be two different numbers/],
    [{ region: { x: 1, y: 0, width: 2, height: 1 } }, /inside the picture's 2 x 2/],
    [{ width: 1e5, height: 1e5 }, /limit of 2\^28/],
  ])
    assert.throws(() => toTensor(picture, { channels: [0], ...options }), cause);
  assert.throws(() => toLabels({ type: 'float32', dims: [2, 1, 2, 2], data: new Float32Array(8) }), /not one picture/);
});

test('the entry is small, since the engine and the readers of files are not in it', (t) => {
  const entry = readFileSync('dist/media/media.js', 'utf8');
  const imported = Array.from(entry.matchAll(/(?:from|import)\s*"(.+?)"/g), ([, path]) =>
    readFileSync(`dist/media/${path}`),
  );
  const bytes = [entry, ...imported].reduce((sum, file) => sum + gzipSync(file).length, 0);
  t.diagnostic(`${bytes} bytes, gzipped`);
  assert.ok(bytes < 15_000);
});
