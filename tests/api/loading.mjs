import { expectEqual, expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { ADDER_FEEDS, adder, BIAS_FILE, expectAdds, externalAdder, floats, product } from './models.mjs';

const blobUrl = (bytes) => URL.createObjectURL(new Blob([bytes]));

async function warningsOf(action) {
  const [warn, warnings] = [console.warn, []];
  console.warn = (text) => warnings.push(text);
  await action().finally(() => Object.assign(console, { warn }));
  return warnings;
}

export const loadingChecks = {
  async 'loads from every kind of source, and leaves the bytes alone'({ InferenceSession }) {
    const { bytes, expectRight } = product();
    const padded = new Uint8Array(bytes.length + 10);
    padded.set(bytes, 3);
    const url = blobUrl(bytes);
    const sources = [
      [bytes],
      [bytes.buffer],
      [padded.subarray(3, -7)],
      [padded.buffer, 3, bytes.length],
      [padded.buffer.slice(0, -7), 3],
      [new Blob([bytes])],
      [url],
      [new URL(url)],
    ];
    for (const source of sources) await expectRight(await InferenceSession.create(...source), 2);
    expectEqual(bytes, product().bytes);
  },

  async 'loads several models at once'({ InferenceSession }) {
    const products = [product(), product(700, 450), product(9, 5)];
    const sessions = await Promise.all(products.map(({ bytes }) => InferenceSession.create(blobUrl(bytes))));
    for (const [index, session] of sessions.entries()) await products[index].expectRight(session, 3);
  },

  async 'takes external data from the option'({ InferenceSession }) {
    for (const data of [BIAS_FILE, BIAS_FILE.buffer, new Blob([BIAS_FILE]), blobUrl(BIAS_FILE)]) {
      for (const path of ['bias.bin', './bias.bin']) {
        const externalData = [
          { path: 'other/bias.bin', data: new Uint8Array(16) },
          { path, data },
        ];
        await expectAdds(await InferenceSession.create(externalAdder('bias.bin'), { externalData }));
      }
    }
  },

  async 'describes its inputs and outputs'({ InferenceSession }) {
    const session = await InferenceSession.create(
      model({
        inputs: { größe: ['int64', ['batch', '', 0, 4]], unranked: ['float16'] },
        outputs: { y: ['int64', ['batch', 'n', 0, 4]], z: ['float16', []] },
        nodes: [node('Identity', ['größe'], ['y']), node('Identity', ['unranked'], ['z'])],
      }),
    );
    expectEqual(session.inputNames, ['größe', 'unranked']);
    expectEqual(session.outputNames, ['y', 'z']);
    expectEqual(session.inputMetadata, [
      { name: 'größe', isTensor: true, type: 'int64', shape: ['batch', '', 0, 4] },
      { name: 'unranked', isTensor: true, type: 'float16', shape: [] },
    ]);
    expectEqual(session.outputMetadata[0], { name: 'y', isTensor: true, type: 'int64', shape: ['batch', 'n', 0, 4] });
  },

  async 'fixes free dimensions'({ InferenceSession }) {
    const session = await InferenceSession.create(adder(), { freeDimensionOverrides: { batch: 1, absent: 5 } });
    expectEqual(session.inputMetadata[0].shape, [1, 3]);
    await expectError(session.run({ x: floats([2, 3], [1, 2, 3, 4, 5, 6]) }), /"x"/, /"batch".* 1/);
    await expectAdds(session);
    await expectError(InferenceSession.create(adder(), { freeDimensionOverrides: { batch: -1 } }), /"batch"/, /-1/);
  },

  async 'passes over providers that it lacks, with a warning'({ InferenceSession }) {
    const create = async (options) => expectAdds(await InferenceSession.create(adder(), options));
    const executionProviders = ['webnn', { name: 'cpu' }];
    const warnings = await warningsOf(() => create({ executionProviders }));
    expectEqual([warnings.length, /webnn/.test(warnings[0])], [1, true]);
    expectEqual(await warningsOf(() => create({ executionProviders, logSeverityLevel: 3 })), []);
    expectEqual(await warningsOf(() => create({ executionProviders: ['wasm'] })), []);
    await expectError(create({ executionProviders: ['cuda', 'webnn'] }), /no available backend/, /cuda.*webnn/);
  },

  async 'ignores options that mean nothing on the CPU'({ InferenceSession }) {
    const options = { preferredOutputLocation: 'gpu-buffer', enableGraphCapture: true, graphOptimizationLevel: 'all' };
    const unset = { externalData: null, freeDimensionOverrides: null, executionProviders: null, signal: null };
    const session = await InferenceSession.create(adder(), { ...options, ...unset, unheardOf: 1 });
    const { sum } = await session.run(ADDER_FEEDS, { tag: 'first', logSeverityLevel: 3 });
    expectEqual([sum.location, sum.data], ['cpu', [11, 22, 33]]);
  },

  async 'reuses the memory of released sessions and failed calls'({ InferenceSession }) {
    const { bytes, expectRight } = product();
    const probe = await InferenceSession.create(adder());
    async function round(index) {
      await expectError(InferenceSession.create(bytes.subarray(0, -1000)), /cannot load/);
      const session = await InferenceSession.create(bytes);
      await expectError(session.run({ x: { type: 'int32', dims: [2e5], data: new Int32Array(2e5) } }), /"x"/);
      await expectRight(session, 2);
      await (index % 2 ? session.release() : session.handler.dispose());
    }
    for (let index = 0; index < 3; index++) await round(index);
    const settled = probe.handler.inspect().memoryBytes;
    for (let index = 0; index < 40; index++) await round(index);
    expectEqual(probe.handler.inspect().memoryBytes, settled);
  },
};
