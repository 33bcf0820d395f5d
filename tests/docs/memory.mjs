// The samples of memory.md. They run in Node, which finds zarrita by itself.
import assert from 'node:assert/strict';
import * as dunlin from 'dunlin';
import * as zarr from 'zarrita';
import { noise } from '../api/models.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';
import { difference } from '../tiling/measure.mjs';
import { filter } from '../tiling/models.mjs';
import { runLines } from './commands.mjs';

const { InferenceSession } = dunlin;
const AsyncFunction = (async () => {}).constructor;

/** Runs a sample with these names given, and gives the value of `result` after it. */
const evaluate = (code, given, result) =>
  new AsyncFunction(...Object.keys(given), `${code.replace(/^import .*/gm, '')}\nreturn ${result};`)(
    ...Object.values(given),
  );

/** A time series of 12-bit pictures, as OME-Zarr 0.5 lays one out. */
async function omeZarr(shape) {
  const store = new Map();
  const axes = Object.entries({ t: 'time', c: 'channel', y: 'space', x: 'space' }).map(([name, type]) => ({
    name,
    type,
  }));
  const datasets = [{ path: '0', coordinateTransformations: [{ type: 'scale', scale: [1, 1, 1, 1] }] }];
  const group = await zarr.create(store, {
    attributes: { ome: { version: '0.5', multiscales: [{ axes, datasets }] } },
  });
  const array = await zarr.create(group.resolve('0'), { shape, chunkShape: [1, 1, 32, 32], dtype: 'uint16' });
  const data = Uint16Array.from(noise(shape, 1).data, (value) => Math.abs(value) * 4);
  const stride = [shape[2] * shape[3], shape[2] * shape[3], shape[3], 1];
  await zarr.set(array, null, { data, shape, stride });
  return { store, image: { type: 'float32', dims: shape, data: Float32Array.from(data) } };
}

export const MEMORY_SAMPLES = {
  async 'memory.md: in bytes'(_, code) {
    const [volume, shown] = [noise([1, 1, 5, 7], 1), []];
    const given = { InferenceSession, model: filter('volume', 'mask'), volume, signal: undefined };
    const mask = await evaluate(code, { ...given, show: (share) => shown.push(share) }, 'mask');
    assert.deepEqual([mask.dims, shown], [volume.dims, [1]]);
  },

  async 'memory.md: dunlin inspect'(t, code) {
    const [printed] = await runLines(t, code, folderWith(t, { 'unet.onnx': filter('image') }));
    assert.match(printed, /^wasm .* whole; .* in \d+ tiles.*^Halo on each side of a tile: image \[-,-,2,2\]/ms);
  },

  async 'memory.md: zarrita'(_, code) {
    const { store, image } = await omeZarr([2, 1, 90, 70]);
    const session = await InferenceSession.create(filter('image', 'filtered'), { memoryLimit: 150_000 });
    const { data, shape } = await zarr.get(await evaluate(code, { zarr, store, session }, 'target'));
    const whole = await InferenceSession.create(filter('image', 'filtered'));
    assert.ok(difference({ dims: shape, data }, (await whole.run({ image })).filtered) < 1e-5);
  },

  async 'memory.md: blend'(_, code) {
    const identity = model({
      inputs: { volume: ['float32', [1, 1, 128, 128, 128]] },
      outputs: { logits: ['float32'] },
      nodes: [node('Identity', ['volume'], ['logits'])],
    });
    const [session, volume] = [await InferenceSession.create(identity), noise([1, 1, 3, 4, 150], 1)];
    assert.ok(difference(await evaluate(code, { session, volume }, 'logits'), volume) < 1e-6);
  },
};
