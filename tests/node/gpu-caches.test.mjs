// Caches that grow in place on WebGPU, as callers of the ordinary interface see them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { env, generate, InferenceSession, Tensor } from 'dunlin';
import { globals } from 'webgpu';
import { take, watchGpu } from '../generation/decoding.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';

chooseDriver();
env.wasm.numThreads = 1;
const counts = watchGpu(globals);
const STACK = ['float32', [2, 'length', 3]];
const join = (inputs, output) => node('Concat', inputs, [output], { axis: 1 });

const open = (nodes, preferredOutputLocation = 'gpu-buffer', outputs = { present: STACK }) =>
  InferenceSession.create(model({ inputs: { past: STACK, x: STACK }, outputs, nodes }), {
    executionProviders: ['webgpu'],
    preferredOutputLocation,
  });

/** Two matrices, whose rows each repeat one of the values, negated in the second. */
const elementsOf = (values) =>
  Float32Array.from([1, -1].flatMap((sign) => values.flatMap((v) => Array(3).fill(sign * v))));
const rowsOf = (...values) => new Tensor('float32', elementsOf(values), [2, values.length, 3]);
const holds = async (tensor, values) => assert.deepEqual(await tensor.getData(true), elementsOf(values));

/** Rows 1 to `length`, grown one at a time. */
async function grown(session, length) {
  let past = rowsOf(1);
  for (let value = 2; value <= length; value++) {
    const { present } = await session.run({ past, x: rowsOf(value) });
    past.dispose();
    past = present;
  }
  return past;
}

test('the past is copied only when the store doubles or is fed again', async () => {
  const session = await open([join(['past', 'x'], 'present')]);
  const append = async (past, value) => {
    const before = counts.dispatches;
    const { present } = await session.run({ past, x: rowsOf(value) });
    return [present, counts.dispatches - before];
  };
  const values = Array.from({ length: 31 }, (_, i) => i + 1);
  const past = await grown(session, 31);
  const [[first, inPlace], [second, copied]] = [await append(past, 50), await append(past, 60)];
  const [longer, doubled] = await append(first, 70);
  assert.deepEqual([inPlace, copied, doubled], [1, 2, 2]);
  await session.release();
  await holds(past, values);
  await holds(first, [...values, 50]);
  await holds(second, [...values, 60]);
  await holds(longer, [...values, 50, 70]);
  assert.equal(counts.liveBuffers, 0);
});

test('runs that are under way together may share a past', async () => {
  const session = await open([join(['past', 'x'], 'present')]);
  const past = await grown(session, 3);
  const runs = [7, 8].map((value) => session.run({ past, x: rowsOf(value) }));
  past.dispose();
  await holds((await runs[0]).present, [1, 2, 3, 7]);
  await holds((await runs[1]).present, [1, 2, 3, 8]);
  await session.release();
});

test('a past may also be what is appended, or its source', async () => {
  const [plain, derived] = [
    await open([join(['past', 'x'], 'present')]),
    await open([node('Add', ['past', 'past'], ['twice']), join(['past', 'twice'], 'present')]),
  ];
  const [past, other] = [await grown(plain, 3), await grown(plain, 3)];
  await holds((await plain.run({ past, x: past })).present, [1, 2, 3, 1, 2, 3]);
  await holds((await derived.run({ past: other, x: rowsOf(0) })).present, [1, 2, 3, 2, 4, 6]);
  for (const tensor of [past, other]) tensor.dispose();
  await Promise.all([plain.release(), derived.release()]);
});

test('gpuBuffer is dense, and what is written there is what the next run reads', async () => {
  const session = await open([join(['past', 'x'], 'present')]);
  const past = await grown(session, 3);
  const alias = Tensor.fromGpuBuffer(past.gpuBuffer, { dataType: 'float32', dims: past.dims });
  await holds((await session.run({ past: rowsOf(9), x: alias })).present, [9, 1, 2, 3]);
  (await env.webgpu.device).queue.writeBuffer(past.gpuBuffer, 0, elementsOf([4, 5, 6]));
  await holds((await session.run({ past, x: rowsOf(7) })).present, [4, 5, 6, 7]);
  past.dispose();
  assert.throws(() => past.gpuBuffer, /disposed/);
  await session.release();
  assert.equal(counts.liveBuffers, 0);
});

test('a cache may be wanted on the CPU, or in a tensor of the caller', async () => {
  const nodes = [join(['past', 'x'], 'present'), join(['x', 'past'], 'mirror')];
  const session = await open(nodes, { present: 'gpu-buffer' }, { present: STACK, mirror: STACK });
  const past = await grown(session, 3);
  const { present, mirror } = await session.run({ past, x: rowsOf(4) });
  assert.deepEqual(mirror.data, elementsOf([4, 1, 2, 3]));
  await session.run({ past, x: rowsOf(5) }, { present });
  await holds(present, [1, 2, 3, 5]);
  await holds(past, [1, 2, 3]);
  await session.release();
});

test('generate draws the same tokens as on wasm, and finds a NaN', async () => {
  const data = Float32Array.from({ length: 50 * 49 }, (_, i) => (i < 49 * 49 ? 3 * Math.sin(i * i) : Number.NaN));
  const file = model({
    inputs: { input_ids: ['int64', [1, 'length']] },
    outputs: { logits: ['float32'] },
    weights: { table: { type: 'float32', dims: [50, 49], data } },
    nodes: [node('Gather', ['table', 'input_ids'], ['logits'])],
  });
  const [cpu, gpu] = await Promise.all(
    ['wasm', 'webgpu'].map((name) => InferenceSession.create(file, { executionProviders: [name] })),
  );
  const draw = (session) => take(generate(session, [3], { temperature: 0.8, topK: 20, topP: 0.9, seed: 5 }), 20);
  assert.deepEqual(await draw(gpu), await draw(cpu));
  await assert.rejects(generate(gpu, [49]).next(), /no finite maximum/);
  await Promise.all([cpu.release(), gpu.release()]);
  assert.equal(counts.liveBuffers, 0);
});
