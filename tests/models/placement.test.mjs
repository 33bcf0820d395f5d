// The benchmark's networks must run wholly on the GPU. Dawn's null back end checks every command and computes
// nothing, so this is quick.
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { create, globals } from 'webgpu';
import { readTensors, useLeastDevice } from '../conformance/case.mjs';
import { findCases } from '../conformance/suite.mjs';
import { devicesOf } from '../gpu/checks/rig.mjs';

const dawn = create(['backend=null']);
dunlin.env.wasm.numThreads = 1;

// It leaves what is read back uninitialised, and that could pass for a report of a bad index.
const { getMappedRange } = globals.GPUBuffer.prototype;
globals.GPUBuffer.prototype.getMappedRange = function (...range) {
  return new Uint8Array(getMappedRange.apply(this, range)).fill(0).buffer;
};

for (const { name, folder, dataSets } of findCases('.cache/workloads')) {
  test(`${name} leaves nothing to the CPU at WebGPU's default limits`, async () => {
    await useLeastDevice(dunlin, dawn);
    const session = await dunlin.InferenceSession.create(`${folder}/model.onnx`, { executionProviders: ['webgpu'] });
    // Dunlin notices that nothing was computed. An invalid command would be reported before that.
    for (const { inputs } of dataSets)
      await assert.rejects(session.run(await readTensors(dunlin, inputs, readFile)), /dropped some of its commands/);
    assert.deepEqual(devicesOf(session), ['gpu']);
    await session.release();
  });
}
