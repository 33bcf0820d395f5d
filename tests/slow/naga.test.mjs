// Firefox translates WGSL with naga. No machine here runs Metal or Direct3D, so this is as near as the tests get to them.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { readTensors } from '../conformance/case.mjs';
import { findCases, rotatingShare, SUITES } from '../conformance/suite.mjs';
import { ROOT } from '../support/browser.mjs';
import { nodeGpu } from '../support/gpu.mjs';

dunlin.env.wasm.numThreads = 1;

const read = (path) => readFile(join(ROOT, path));

/** The WGSL of each case's first segment, with the name of a case that has it. Nothing is compiled, so every run fails. */
async function shadersOf(cases) {
  const device = await (await (await nodeGpu()).requestAdapter()).requestDevice();
  // A large card gets every arrangement of threads.
  Object.defineProperty(device, 'adapterInfo', { value: { vendor: 'nvidia' } });
  const module = device.createShaderModule({ code: '' });
  device.createComputePipelineAsync = () => Promise.reject(new Error('only the text is wanted'));
  const shaders = new Map();
  for (const { name, folder, dataSets } of cases) {
    device.createShaderModule = ({ code }) => shaders.set(code, name) && module;
    const options = { executionProviders: [{ name: 'webgpu', device }] };
    const session = await dunlin.InferenceSession.create(join(ROOT, folder, 'model.onnx'), options).catch(() => {});
    if (!session) continue;
    for (const { inputs } of dataSets)
      await readTensors(dunlin, inputs, read)
        .then((feeds) => session.run(feeds))
        .catch(() => {});
    await session.release();
  }
  device.destroy();
  return shaders;
}

test("naga translates the cases' shaders to Metal and HLSL", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'dunlin-naga-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const [source, ...targets] = ['wgsl', 'metal', 'hlsl'].map((kind) => join(folder, `shader.${kind}`));
  const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}${join(ROOT, '.cache/naga/bin')}` };

  const isInShare = rotatingShare(8);
  const shaders = await shadersOf(SUITES.flatMap(findCases).filter(({ name }) => isInShare(name)));
  t.diagnostic(`${shaders.size} shaders`);
  assert.ok(shaders.size > 200, 'few shaders were seen');
  const refusals = [];
  for (const [code, name] of shaders) {
    writeFileSync(source, code);
    for (const target of targets) writeFileSync(target, '');
    const { error, status, stderr } = spawnSync('naga', ['--metal-version', '2.0', source, ...targets], { env });
    assert.ifError(error);
    if (status || targets.some((target) => !statSync(target).size)) refusals.push(`${name}: ${stderr}`);
  }
  assert.deepEqual(refusals, []);
});
