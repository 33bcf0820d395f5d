// Networks as PyTorch exports them give the same answers in tiles, and are planned wholly for a GPU at full size.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, InferenceSession } from 'dunlin';
import { noise } from '../api/models.mjs';
import { commandIn } from '../support/command.mjs';
import { difference, measuredRun } from '../tiling/measure.mjs';

env.wasm.numThreads = 1;
const pathOf = (name) => `.cache/memory-workloads/${name}/model.onnx`;

const SMALL = {
  unet: [[1, 1, 1, 252, 204], 12e6],
  meshnet: [[1, 1, 9, 11, 301], 4e6],
  vae: [[1, 4, 5, 4], 2.5e6],
  unet3d: [[1, 1, 24, 32, 40], 5e6],
};

for (const [name, [dims, memoryLimit]] of Object.entries(SMALL)) {
  test(`${name} in ${memoryLimit} bytes`, async (t) => {
    const open = (options) => InferenceSession.create(pathOf(name), options);
    const [whole, limited, feeds] = [await open({}), await open({ memoryLimit }), { input: noise(dims, 1) }];
    t.after(() => Promise.all([whole.release(), limited.release()]));
    const { output } = await whole.run(feeds);
    await limited.run(feeds);
    const { outputs, peak, tiles } = await measuredRun(limited, feeds);
    const error = difference(outputs.output, output);
    t.diagnostic(`${tiles} tiles took ${peak} bytes, and differ by ${error.toPrecision(2)}`);
    assert.ok(tiles > 1 && peak <= memoryLimit && error <= 1e-5);
  });
}

for (const [name, shape] of Object.entries({ meshnet: '1,1,256,256,256', vae: '1,4,128,128' })) {
  test(`${name} at [${shape}] stays on a GPU of default limits, in 512 MB`, () => {
    const flags = `--shape input=${shape} --backend webgpu --memory 512MB`;
    const { placement, memory } = commandIn('.').json(`inspect ${pathOf(name)} ${flags}`);
    assert.deepEqual([...new Set(placement.webgpu.map(({ device }) => device))], ['gpu']);
    assert.ok(memory.webgpu.tiled.peakBytes <= 512e6);
  });
}
