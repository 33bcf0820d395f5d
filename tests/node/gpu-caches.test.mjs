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

for (const [type, dims, axis] of [
  ['float16', [2, 'length', 4], 1],
  ['float16', [3, 'length', 3], 1],
  ['int64', [1, 'length'], 1],
  ['int64', [2, 'length', 3], 1],
  ['int32', ['length', 2, 3], 0],
  ['float32', [2, 3, 'length'], 2],
  ['uint8', [2, 'length', 4], 1],
]) {
  const sizeOf = (sizes) => sizes.reduce((product, size) => product * size, 1);
  const [outer, inner] = [dims.slice(0, axis), dims.slice(axis + 1)].map(sizeOf);
  const Elements = type === 'float16' ? Uint16Array : new Tensor(type, [], [0]).data.constructor;
  const isWholeWords = (inner * Elements.BYTES_PER_ELEMENT) % 4 === 0;

  /** The rows from `first` up to `end`. No two elements near each other are equal. */
  function rows(first, end) {
    const stretch = (end - first) * inner;
    const value = (_, i) => 1 + ((Math.floor(i / stretch) * 83 + first * inner + (i % stretch)) % 251);
    const values = Array.from({ length: outer * stretch }, value);
    return new Tensor(type, Elements.from(values, type === 'int64' ? BigInt : Number), dims.with(axis, end - first));
  }

  test(`a cache of ${type} [${dims}] ${isWholeWords ? 'grows in place' : 'grows'}, and reads back`, async () => {
    const nodes = [node('Concat', ['past', 'x'], ['present'], { axis })];
    const file = model({ inputs: { past: [type, dims], x: [type] }, outputs: { present: [type] }, nodes });
    const options = { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' };
    const session = await InferenceSession.create(file, options);
    const [views, copiedAt] = [[rows(0, 1)], []];
    for (let length = 2; length <= 35; length++) {
      const before = counts.dispatches;
      views.push((await session.run({ past: views.at(-1), x: rows(length - 1, length) })).present);
      if (length > 4 && counts.dispatches - before > 1) copiedAt.push(length);
    }
    if (isWholeWords) assert.deepEqual(copiedAt, [33]);
    for (const length of [9, 32, 35]) assert.deepEqual(await views[length - 1].getData(), rows(0, length).data);
    const { gpuBuffer, dims: shape } = views[33];
    const dense = Tensor.fromGpuBuffer(gpuBuffer, { dataType: type, dims: shape });
    const { present } = await session.run({ past: dense, x: rows(34, 36) });
    assert.deepEqual(await present.getData(true), rows(0, 36).data);
    for (const view of views) view.dispose();
    await session.release();
  });
}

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
