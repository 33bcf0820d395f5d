// Runs within a memory limit: progress, cancelling, streams, refusals, blending and the command.
// tiles-random.test.mjs checks the answers and the peaks.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import * as dunlin from 'dunlin';
import { floats, noise } from '../api/models.mjs';
import { commandIn } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { nodeGpu } from '../support/gpu.mjs';
import { model, node } from '../support/onnx.mjs';
import { difference, leastLimit, measuredRun } from '../tiling/measure.mjs';
import { applying, filter, UNET } from '../tiling/models.mjs';
import { batchOf } from '../training/samples.mjs';

const { env, InferenceSession, memoryUsage, Trainer } = dunlin;
const CURVES = JSON.parse(readFileSync('tests/training/curves.json', 'utf8'));
env.wasm.numThreads = 1;
const [HEIGHT, WIDTH] = [75, 91];
const x = noise([1, 1, HEIGHT, WIDTH], 3);
const memoryLimit = 150_000;

async function open(t, bytes, options) {
  const session = await InferenceSession.create(bytes, options);
  t.after(() => session.release());
  return session;
}

const expectNear = (actual, expected) => assert.ok(difference(actual, expected) <= 1e-5);
const whole = async (t, bytes = filter(), feeds = { x }) => (await open(t, bytes)).run(feeds);

function eachPlace({ start, shape }, visit) {
  for (let i = 0; i < shape[2] * shape[3]; i++)
    visit(i, (start[2] + Math.floor(i / shape[3])) * WIDTH + start[3] + (i % shape[3]));
}

const reader = {
  ...x,
  data: undefined,
  async read(region) {
    const part = new Float32Array(region.shape[2] * region.shape[3]);
    eachPlace(region, (i, place) => part.fill(x.data[place], i, i + 1));
    return part;
  },
};

const device = await (await (await nodeGpu()).requestAdapter()).requestDevice();
const PLACES = { wasm: ['wasm'], proxy: ['wasm'], webgpu: [{ name: 'webgpu', device }] };

for (const [place, executionProviders] of Object.entries(PLACES)) {
  describe(place, () => {
    function limited(t) {
      env.wasm.proxy = place === 'proxy';
      return open(t, filter(), { executionProviders, memoryLimit }).finally(() =>
        Object.assign(env.wasm, { proxy: false }),
      );
    }

    test('reports progress, can be cancelled, and then runs again', async (t) => {
      const [session, controller, heard] = [await limited(t), new AbortController(), []];
      const cancelling = { signal: controller.signal, onProgress: () => controller.abort() };
      await assert.rejects(session.run({ x }, cancelling), { name: 'AbortError' });
      const { y } = await session.run({ x }, { onProgress: (progress) => heard.push(progress) });
      const { total } = heard[0];
      assert.ok(total > 1 && heard.every(({ done }, i) => done > (heard[i - 1]?.done ?? 0)));
      assert.deepEqual(heard.at(-1), { done: total, total });
      expectNear(y, (await whole(t)).y);
    });

    test('streams an input and an output', async (t) => {
      const y = floats(x.dims, Array(HEIGHT * WIDTH).fill(0));
      const write = async (region, part) => {
        assert.deepEqual(region.dims, x.dims);
        eachPlace(region, (i, at) => y.data.fill(y.data[at] + part[i], at, at + 1));
      };
      assert.deepEqual(await (await limited(t)).run({ x: reader }, { y: { write } }), {});
      expectNear(y, (await whole(t)).y);
    });

    test('names the tensor and the place where a callback fails', async (t) => {
      const session = await limited(t);
      const write = () => Promise.reject(new Error('the disk is full'));
      await assert.rejects(session.run({ x }, { y: { write } }), /output "y" at \[0,0,0,0\].*the disk is full/);
      const short = { ...reader, read: () => new Float32Array(3) };
      await assert.rejects(session.run({ x: short }), /input "x" at \[0,0,0,0\].*length of \d+, not 3/);
      expectNear((await session.run({ x: reader })).y, (await whole(t)).y);
    });
  });
}

test('a stream may be larger than the whole memory', async (t) => {
  const dims = [1, 1, 100_000, 100_000];
  const read = ({ shape }) => new Float32Array(shape[2] * shape[3]);
  const write = ({ dims: whole }) => Promise.reject(new Error(`enough of [${whole}]`));
  const session = await open(t, filter(), { memoryLimit: 2e6 });
  await assert.rejects(
    session.run({ x: { type: 'float32', dims, read } }, { y: { write } }),
    /enough of \[1,1,100000,/,
  );
});

test('a run with no tiles reports one, and a tiled one gives its scratch back', async (t) => {
  const heard = [];
  await (await open(t, filter())).run({ x }, { onProgress: (progress) => heard.push(progress) });
  assert.deepEqual(heard, [{ done: 1, total: 1 }]);
  const session = await open(t, filter(), { memoryLimit: 4e6 });
  const { cpuBytes } = await memoryUsage();
  await session.run({ x: noise([1, 1, 500, 500], 1) });
  assert.ok((await memoryUsage()).cpuBytes < cpuBytes + 1e5);
});

test('a GPU takes in tiles what it cannot bind, with no limit given', async (t) => {
  const small = Object.defineProperty(await (await (await nodeGpu()).requestAdapter()).requestDevice(), 'limits', {
    value: { maxBufferSize: 1 << 28, maxStorageBufferBindingSize: 60_000, maxStorageBuffersPerShaderStage: 8 },
  });
  const session = await open(t, filter(), { executionProviders: [{ name: 'webgpu', device: small }] });
  expectNear((await session.run({ x })).y, (await whole(t)).y);
  assert.deepEqual([...new Set(session.placement().map((kernel) => kernel.device))], ['gpu']);
});

test('global attention is refused by name, with a limit that then works', async (t) => {
  const attention = model({
    opset: 23,
    inputs: { x: ['float32'] },
    outputs: { y: ['float32'] },
    nodes: [node('Sin', ['x'], ['k']), node('Attention', ['x', 'k', 'k'], ['y'])],
  });
  const feeds = { x: noise([1, 1, 600, 64], 1) };
  const refused = (await open(t, attention, { memoryLimit: 1e5 })).run(feeds);
  await assert.rejects(refused, /\(Attention\): out of memory: .* limit of 100000 bytes; the run needs \d+/);
  const enough = await open(t, attention, { memoryLimit: await leastLimit(attention, feeds) });
  expectNear((await enough.run(feeds)).y, (await whole(t, attention, feeds)).y);
});

test("a group norm's mean and variance are gathered in one pass", async (t) => {
  const ones = { type: 'float32', dims: [4], data: new Float32Array(4).fill(1) };
  const tilesOf = async (type, attributes) => {
    const norm = model({
      opset: 21,
      inputs: { x: ['float32'] },
      outputs: { y: ['float32'] },
      weights: { ones },
      nodes: [node(type, ['x', 'ones', 'ones'], ['y'], attributes)],
    });
    const session = await open(t, norm, { memoryLimit: 40_000 });
    return (await measuredRun(session, { x: noise([1, 4, HEIGHT, WIDTH], 3) })).tiles;
  };
  const [grouped, plain] = [
    await tilesOf('GroupNormalization', { num_groups: 2 }),
    await tilesOf('InstanceNormalization'),
  ];
  assert.ok(plain > 10 && grouped < 1.25 * plain, `${grouped} tiles against ${plain}`);
});

test('a norm keeps its precision far from zero', async (t) => {
  const norm = applying('MeanVarianceNormalization');
  const feeds = { x: { ...x, data: x.data.map((value) => value + 1000) } };
  const { y } = await (await open(t, norm, { memoryLimit: 30_000 })).run(feeds);
  const mean = feeds.x.data.reduce((sum, value) => sum + value, 0) / x.data.length;
  const deviation = Math.sqrt(feeds.x.data.reduce((sum, value) => sum + (value - mean) ** 2, 0) / x.data.length);
  // The mean itself is a float32, which near 1,000 has steps of 6e-5.
  assert.ok(y.data.every((value, i) => Math.abs(value - (feeds.x.data[i] - mean) / deviation) < 3e-4));
});

test('refuses a limit that is no size', async () => {
  for (const bad of [0, -1, Number.NaN, '256MB'])
    await assert.rejects(InferenceSession.create(filter(), { memoryLimit: bad }), /memoryLimit must be a positive/);
});

test('blends the windows of a model whose size is fixed', async (t) => {
  const session = await open(t, applying('Neg', [1, 1, 32, 100]));
  const heard = [];
  const { y } = await session.run({ x }, { blend: {}, onProgress: ({ total }) => heard.push(total) });
  expectNear(y, { ...x, data: x.data.map((value) => -value) });
  assert.deepEqual(heard, [4, 4, 4, 4]);
});

test('a blend weighs each window by a Gaussian of an eighth of its size', async (t) => {
  const session = await open(t, applying('Softmax'));
  const { y } = await session.run({ x: floats([1, 3], [0, 0, Math.log(3)]) }, { blend: { window: [2] } });
  expectNear(y, floats([1, 3], [0.5, (0.5 + 0.25) / 2, 0.75]));
  const wider = await session.run({ x: floats([1, 4], [0, 0, 0, Math.log(2)]) }, { blend: { window: [3] } });
  const edge = Math.exp(-1 / (2 * (3 / 8) ** 2));
  expectNear(wider.y, floats([1, 4], [1 / 3, (1 / 3 + edge / 4) / (1 + edge), (edge / 3 + 1 / 4) / (1 + edge), 1 / 2]));
});

test('refuses a blend that cannot be made', async (t) => {
  const session = await open(t, applying('GlobalMaxPool'));
  await assert.rejects(session.run({ x }, { blend: {} }), /blend.window must be a list/);
  await assert.rejects(session.run({ x }, { blend: { window: [8, 8], overlap: 1 } }), /blend.overlap must be/);
  await assert.rejects(session.run({ x }, { blend: { window: [8, 8] } }), /output "y".*not float32 \[1,1,1,1\]/);
});

/** Two steps with no limit, and two at the least that works. */
async function trainBoth(curve, file = `tests/training/${curve.model}.onnx`) {
  const train = async (memoryLimit) => {
    const options = { ...curve.options, memoryLimit, logSeverityLevel: 3 };
    const trainer = await Trainer.create(file, options);
    const steps = [0, 1].map((step) => trainer.step(...batchOf(dunlin, curve, step)));
    return Promise.all(steps).finally(() => trainer.release());
  };
  const least = Number(/it needs (\d+)/.exec(await train(1).catch(({ message }) => message))[1]);
  return [await train(), await train(least)];
}

const curveOf = (name) => Object.values(CURVES).find((curve) => curve.model === name);

for (const name of ['unet', 'residual', 'transformer']) {
  test(`a trainer of the ${name} model takes the same steps at its least limit`, async () => {
    const [free, limited] = await trainBoth(curveOf(name));
    for (const key of ['loss', 'gradientNorm'])
      for (const [i, step] of free.entries()) assert.ok(Math.abs(limited[i][key] - step[key]) <= 1e-5 * step[key], key);
  });
}

// In those, the plans take more memory than the activations.
test('a trainer of 24 layers takes far less memory', async () => {
  const names = Array.from({ length: 25 }, (_, i) => (i ? `x${i}` : 'input'));
  const deep = model({
    inputs: { input: ['float32'] },
    outputs: { x24: ['float32'] },
    weights: Object.fromEntries(names.slice(1).map((name, i) => [`w${name}`, noise([4, 4, 3], i)])),
    nodes: names
      .slice(1)
      .flatMap((name, i) => [
        node('Conv', [names[i], `w${name}`], [`c${name}`], { pads: [1, 1] }),
        node('Tanh', [`c${name}`], [name]),
      ]),
  });
  const batch = { input: ['real', [1, 4, 40_000]], target: ['real', [1, 4, 40_000]] };
  const [[, free], [, limited]] = await trainBoth({ options: { loss: 'mse' }, batch }, deep);
  assert.ok(Math.abs(limited.loss - free.loss) <= 1e-5 * free.loss);
  assert.ok(limited.peakBytes < 0.6 * free.peakBytes, `${limited.peakBytes} of ${free.peakBytes}`);
});

test('inspect gives the memory, the halo and the nearest sizes of a shape that could never run whole', (t) => {
  const command = commandIn(folderWith(t, { 'm.onnx': UNET }));
  const { memory, halo, accepted } = command.json(
    'inspect m.onnx --shape x=1,1,12000,8000 --backend wasm --memory 64MB',
  );
  assert.ok(memory.wasm.peakBytes > 12000 * 8000 * 8 * 4);
  assert.ok(memory.wasm.tiled.peakBytes <= 64e6 && memory.wasm.tiled.work < 1.1);
  assert.deepEqual(halo, { x: [null, null, 1, 1] });
  assert.deepEqual(accepted, { smaller: { x: [1, 1, 11996, 7996] }, larger: { x: [1, 1, 12004, 8004] } });
  command.fails(/Concat.*accepts x \[1,1,28,40\] or x \[1,1,32,44\]/, 'inspect m.onnx --shape x=1,1,30,41');
  command.fails(/no tiles fit in the limit of 1024 bytes/, 'bench m.onnx --memory 1KiB');
});
