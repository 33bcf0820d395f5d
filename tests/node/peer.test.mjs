// Small programs that must give the same value on Dunlin and on onnxruntime-web.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import * as peer from 'onnxruntime-web';
import { adder, BIAS, BIAS_FILE, externalAdder, noise } from '../api/models.mjs';
import { expectClose } from '../support/expect.mjs';
import { model, node, typeCode } from '../support/onnx.mjs';

for (const { env } of [dunlin, peer]) {
  env.wasm.numThreads = 1;
  env.logLevel = 'fatal';
}

const negator = (shape) =>
  model({ inputs: { x: ['float32', shape] }, outputs: { y: ['float32'] }, nodes: [node('Neg', ['x'], ['y'])] });

const counting = (ort, ...dims) =>
  new ort.Tensor(
    'float32',
    Float32Array.from({ length: dims.reduce((a, b) => a * b, 1) }, (_, i) => i + 1),
    dims,
  );

/** A run's result in order, as plain values. */
const listed = (outputs) =>
  Object.entries(outputs).map(([name, { type, dims, data, location }]) => [name, type, dims, [...data], location]);

async function add(ort, options, ...runArguments) {
  const session = await ort.InferenceSession.create(adder(), { logSeverityLevel: 4, ...options });
  return listed(await session.run({ x: counting(ort, 2, 3) }, ...runArguments));
}

const PROGRAMS = {
  'outputs in the order of a list': (ort) => add(ort, {}, ['negated', 'sum']),
  'outputs in the order of the model, from a map': (ort) => add(ort, {}, { negated: null, sum: null, other: null }),
  'run options in place of fetches': (ort) => add(ort, {}, { tag: 'run', logSeverityLevel: 4 }),
  'an empty list of providers': (ort) => add(ort, { executionProviders: [] }),
  'a provider as an object': (ort) => add(ort, { executionProviders: [{ name: 'cpu', useArena: true }] }),

  'options for tuning, and unknown ones': (ort) =>
    add(ort, {
      graphOptimizationLevel: 'disabled',
      executionMode: 'parallel',
      enableCpuMemArena: false,
      enableMemPattern: false,
      intraOpNumThreads: 1,
      logId: 'adder',
      extra: { session: { disable_prepacking: '1' } },
      frobnicate: true,
    }),

  async 'metadata, with and without overrides'({ InferenceSession }) {
    const sessions = [
      await InferenceSession.create(adder()),
      await InferenceSession.create(adder(), { freeDimensionOverrides: { batch: 2, absent: 3 } }),
      await InferenceSession.create(adder({ inputs: { bias: ['float32', BIAS.dims], unused: ['int64', [1]] } }), {
        logSeverityLevel: 4,
      }),
    ];
    return sessions.map((s) => [s.inputNames, s.outputNames, s.inputMetadata, s.outputMetadata]);
  },

  async 'any shape for a declared scalar or an undeclared rank'(ort) {
    const results = [];
    for (const declared of [[], null]) {
      const session = await ort.InferenceSession.create(negator(declared), { logSeverityLevel: 4 });
      for (const dims of [[], [1], [2, 1], [0]]) results.push(listed(await session.run({ x: counting(ort, ...dims) })));
    }
    return results;
  },

  async 'two sizes for one named dimension'(ort) {
    const session = await ort.InferenceSession.create(negator(['n', 'n']));
    return listed(await session.run({ x: counting(ort, 1, 3) }));
  },

  async 'a caller that rewrites data and dims in place, and feeds an output back'(ort) {
    const session = await ort.InferenceSession.create(negator(null));
    session.config = { dtype: 'fp32' };
    const x = counting(ort, 2, 3);
    const first = await session.run({ x });
    first.y.dims.reverse();
    x.data.fill(7);
    x.dims = [6];
    const results = [first, await session.run({ x }), await session.run({ x: first.y })];
    return [results.map(listed), first.y instanceof ort.Tensor];
  },

  async 'a view into a larger buffer, as the model and as a feed'(ort) {
    const file = Uint8Array.of(9, 9, 9, ...adder(), 9);
    const session = await ort.InferenceSession.create(file.buffer, 3, file.length - 4, {});
    return listed(await session.run({ x: new ort.Tensor('float32', counting(ort, 9).data.subarray(2, 5), [1, 3]) }));
  },

  async 'external data by a path with a dot'(ort) {
    const externalData = [{ path: './bias.bin', data: BIAS_FILE }];
    const session = await ort.InferenceSession.create(externalAdder('bias.bin'), { externalData });
    return listed(await session.run({ x: counting(ort, 1, 3) }));
  },

  async 'runs that overlap, then a release through the handler'(ort) {
    const session = await ort.InferenceSession.create(adder());
    const results = await Promise.all([1, 2].map((rows) => session.run({ x: counting(ort, rows, 3) })));
    await session.handler.dispose();
    const refused = await session.run({ x: counting(ort, 1, 3) }).catch((error) => error instanceof Error);
    return [results.map(listed), refused];
  },
};

for (const [name, program] of Object.entries(PROGRAMS))
  test(name, async () => assert.deepEqual(await program(dunlin), await program(peer)));

test('a float16 model at 1024 by 1024, through the default export, as background removers run it', async () => {
  const halves = (...dims) => {
    const data = Uint16Array.from(noise(dims, 5).data, (x) => (x < 0 ? 0xb000 : 0x3000) + Math.abs(x) * 0x800);
    return { type: 'float16', dims, data };
  };
  const bytes = model({
    inputs: { image: ['float32', [1, 3, 1024, 1024]] },
    outputs: { mask: ['float32'] },
    weights: {
      w: halves(4, 3, 3, 3),
      v: halves(1, 7, 1, 1),
      scales: { type: 'float32', dims: [4], data: Float32Array.of(1, 1, 2, 2) },
    },
    nodes: [
      node('Cast', ['image'], ['x'], { to: typeCode('float16') }),
      node('Conv', ['x', 'w'], ['small'], { strides: [2, 2], pads: [1, 1, 1, 1] }),
      node('Resize', ['small', '', 'scales'], ['large'], { mode: 'linear' }),
      node('Concat', ['large', 'x'], ['joined'], { axis: 1 }),
      node('Conv', ['joined', 'v'], ['logits']),
      node('Tanh', ['logits'], ['y']),
      node('Cast', ['y'], ['mask'], { to: typeCode('float32') }),
    ],
  });
  const { dims, data } = noise([1, 3, 1024, 1024], 2);
  async function remove({ InferenceSession, Tensor }) {
    const session = await InferenceSession.create(bytes);
    return (await session.run({ image: new Tensor('float32', data, dims) })).mask.data;
  }
  expectClose(await remove(dunlin.default), await remove(peer.default), 2 ** -10);
});

test("each of the peer's subpaths resolves", () => {
  const { exports } = JSON.parse(readFileSync('node_modules/onnxruntime-web/package.json', 'utf8'));
  for (const path of Object.keys(exports))
    assert.ok(readFileSync(new URL(import.meta.resolve(`dunlin${path.slice(1)}`))).length);
});
