// Weights that are shared on WebGPU, or streamed to it. Each test must end with no buffer left.
import assert from 'node:assert/strict';
import { afterEach, test } from 'node:test';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import * as dunlin from 'dunlin';
import { cancellingChecks } from '../api/cancelling.mjs';
import { ADDER_FEEDS, adder, noise, product } from '../api/models.mjs';
import { eventually, expectClose, expectError } from '../support/expect.mjs';
import { nodeGpu } from '../support/gpu.mjs';
import { bytesOf, model, node, typeCode } from '../support/onnx.mjs';

const { env, InferenceSession, memoryUsage } = dunlin;
env.wasm.numThreads = 2;
setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const newDevice = async () => (await (await nodeGpu()).requestAdapter()).requestDevice();
/** Its bindings are small, so that the weights here are split into pieces. */
const device = Object.defineProperty(await newDevice(), 'limits', {
  value: { maxBufferSize: 1 << 28, maxStorageBufferBindingSize: 400_000, maxStorageBuffersPerShaderStage: 8 },
});
const on = (device) => ({ executionProviders: [{ name: 'webgpu', device }] });

const sessions = [];
async function create(source, options) {
  sessions.push(await InferenceSession.create(source, { ...on(device), ...options }));
  return sessions.at(-1);
}

afterEach(async () => {
  await Promise.all(sessions.splice(0).map((session) => session.release()));
  await eventually(async () => {
    collectGarbage();
    assert.equal((await memoryUsage()).gpuBytes, 0);
  });
});

/** It claims to be large enough to stream, and comes in chunks that are not whole words. */
function asHuge(bytes) {
  const start = (stream) => {
    for (let at = 0; at < bytes.length; at += 70_001) stream.enqueue(bytes.subarray(at, at + 70_001));
    stream.close();
  };
  return new Response(new ReadableStream({ start }), { headers: { 'Content-Length': 2 ** 30 } });
}

const copiesOf = async ({ length }) => {
  const { cpuBytes, gpuBytes } = await memoryUsage();
  return { cpu: Math.round(cpuBytes / length), gpu: Math.round(gpuBytes / length) };
};

test('sessions share one copy on the GPU, and one with the CPU', async () => {
  const { bytes, expectRight } = product(512, 300);
  for (const source of [bytes, bytes.slice(), new Blob([bytes])]) await create(source);
  await Promise.all(sessions.map((session) => expectRight(session, 1)));
  await InferenceSession.create(bytes).then((session) => sessions.push(session));
  assert.deepEqual(await copiesOf(bytes), { cpu: 1, gpu: 1 });

  await sessions.shift().release();
  await expectRight(sessions[0], 1);
  await expectRight(await create(bytes, on(await newDevice())), 1);
  assert.deepEqual(await copiesOf(bytes), { cpu: 1, gpu: 2 });
});

test('a streamed model is only on the GPU, and is shared only there', async () => {
  const { bytes, expectRight } = product(512, 300);
  for (const source of [asHuge(bytes), bytes]) await expectRight(await create(source), 1);
  assert.deepEqual(await copiesOf(bytes), { cpu: 0, gpu: 1 });
  await expectRight(await create(bytes, { executionProviders: ['wasm'] }), 1);
  await expectRight(await create(bytes, on(await newDevice())), 1);
  assert.deepEqual(await copiesOf(bytes), { cpu: 1, gpu: 2 });
});

/** Uses of a weight that would rearrange it, fold it or read it on the CPU, if it were at hand. */
function awkward(store) {
  const codes = Uint8Array.from(noise([301 * 901], 4).data, (value) => 127 * (value + 1));
  const weights = {
    transposed: noise([400, 301], 1),
    scaled: noise([301, 300], 2),
    wide: noise([301, 400], 3),
    codes: { type: 'uint8', dims: [301, 901], data: codes },
    replaceable: noise([301, 256], 5),
    filter: noise([100, 80, 3, 3], 6),
  };
  const cast = (from, to, type) => node('Cast', [from], [to], { to: typeCode(type) });
  return model({
    inputs: { x: ['float32'], image: ['float32'], replaceable: ['float32'], spare: ['float32'] },
    outputs: Object.fromEntries([...'abcdef'].map((name) => [name, ['float32']])),
    weights: {
      ...Object.fromEntries(Object.entries(weights).map(([name, weight]) => [name, store(weight)])),
      spare: noise([1], 7),
    },
    nodes: [
      node('Gemm', ['x', 'transposed'], ['a'], { transB: 1 }),
      node('Neg', ['scaled'], ['negated']),
      node('MatMul', ['x', 'negated'], ['b']),
      cast('wide', 'doubles', 'float64'),
      node('ReduceMax', ['doubles'], ['largest']),
      cast('largest', 'c', 'float32'),
      cast('codes', 'decoded', 'float32'),
      node('MatMul', ['x', 'decoded'], ['d']),
      node('MatMul', ['x', 'replaceable'], ['e']),
      node('Conv', ['image', 'filter'], ['f']),
    ],
  });
}

for (const isExternal of [false, true]) {
  test(`streamed ${isExternal ? 'external data' : 'weights'} give the CPU's answers, however they are used`, async () => {
    const parts = [new Uint8Array(3)];
    const putOutside = ({ data, ...form }) => {
      const offset = parts.reduce((sum, part) => sum + part.length, 0);
      parts.push(bytesOf(data));
      return { ...form, external: { location: 'data', offset } };
    };
    const bytes = awkward(isExternal ? putOutside : (weight) => weight);
    const externalData = [{ path: 'data', data: asHuge(Buffer.concat(parts)) }];
    const streamed = await create(isExternal ? bytes : asHuge(bytes), { externalData });
    assert.ok((await memoryUsage()).cpuBytes < 200_000);

    const inline = awkward((weight) => weight);
    const reference = await create(inline, { executionProviders: ['wasm'] });
    const feeds = { x: noise([17, 301], 8), image: noise([1, 80, 4, 4], 9) };
    for (const given of [feeds, { ...feeds, spare: noise([1], 10) }]) {
      const [got, wanted] = [await streamed.run(given), await reference.run(given)];
      for (const name in wanted) expectClose(got[name].data, wanted[name].data);
    }
  });
}

test('a buffer that the device refuses fails the load or the run, and no later one', async (t) => {
  const { bytes, expectRight } = product(512, 300);
  const session = await create(bytes);
  const createBuffer = device.createBuffer.bind(device);
  device.createBuffer = (options) =>
    createBuffer({ ...options, size: options.size > 200_000 ? 2 ** 40 : options.size });
  t.after(() => delete device.createBuffer);
  await expectError(create(asHuge(product(512, 301).bytes)), /cannot load.*the GPU failed.*size/s);
  await expectError(expectRight(session, 1), /the GPU failed.*size/s);
  delete device.createBuffer;
  await expectRight(session, 1);
});

test('a forgotten GPU tensor is collected', async () => {
  const session = await create(adder(), { preferredOutputLocation: 'gpu-buffer' });
  const { sum } = await session.run(ADDER_FEEDS);
  await session.release();
  const before = (await memoryUsage()).gpuBytes;
  await eventually(async () => {
    collectGarbage();
    assert.equal((await memoryUsage()).gpuBytes, before / 2);
  });
  assert.deepEqual([...(await sum.getData(true))], [11, 22, 33]);
});

for (const [name, check] of Object.entries(cancellingChecks)) test(name, () => check(dunlin, on(device)));
