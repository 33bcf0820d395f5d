// The benchmark's networks must run wholly on the GPU. Dawn's null back end checks every command and computes
// nothing, so this is quick.
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { create, globals } from 'webgpu';
import { readTensors, useLeastDevice } from '../conformance/case.mjs';
import { findCases } from '../conformance/suite.mjs';
import { expectOwnKernels } from '../generation/family-checks.mjs';
import { textPositions } from '../generation/llamas.mjs';
import { devicesOf } from '../gpu/checks/rig.mjs';
import { model, node } from '../support/onnx.mjs';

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

function zeros(type, dims) {
  const List = { float16: Uint16Array, float32: Float32Array, uint8: Uint8Array }[type];
  return new dunlin.Tensor(type, new List(dims.reduce((a, b) => a * b)), dims);
}

// The null device has 512 MiB. A run that needs more has been planned, but its commands are not validated.
const [VALIDATED, PLANNED] = [/dropped some of its commands/, /dropped some of its commands|Out of memory/];

/** Each of `runs` is what its error must match, and then the sizes for `feedsOf`. */
async function expectWhollyOnGpu(source, feedsOf, runs) {
  await useLeastDevice(dunlin, dawn);
  const session = await dunlin.InferenceSession.create(source, { executionProviders: ['webgpu'] });
  for (const [ending, ...sizes] of runs) {
    const kernelCount = session.placement().length;
    await assert.rejects(session.run(feedsOf(session, ...sizes)), ending);
    assert.ok(session.placement().length > kernelCount, `no plan was made for ${sizes}`);
  }
  expectOwnKernels(session);
  await session.release();
}

function decoderFeeds(session, headSize, past, tokens) {
  const longs = (count) => new dunlin.Tensor('int64', new BigInt64Array(count).fill(1n), [1, count]);
  const sizes = { batch_size: 1, past_sequence_length: past, kv_cache_dim: headSize };
  const given = {
    input_ids: longs(tokens),
    attention_mask: longs(past + tokens),
    position_ids: textPositions(dunlin, past, past + tokens),
  };
  const feedOf = ({ name, type, shape }) => [
    name,
    given[name] ??
      zeros(
        type,
        shape.map((size) => sizes[size] ?? size),
      ),
  ];
  return Object.fromEntries(session.inputMetadata.map(feedOf));
}

for (const [name, headSize] of Object.entries({ 'qwen3.5-layers': 256, 'mixture-layers': 64 })) {
  test(`${name} stays on the GPU for prompts of 512 and 4,096, and for decoding`, () =>
    expectWhollyOnGpu(
      `.cache/gpu-workloads/${name}/model.onnx`,
      (session, past, tokens) => decoderFeeds(session, headSize, past, tokens),
      [
        [VALIDATED, 0, 512],
        [VALIDATED, 4096, 1],
        [PLANNED, 0, 4096],
      ],
    ));
}

test("so do gpt-oss-20b's experts, which are larger than a binding", () => {
  const [experts, width] = [32, 2880];
  const projection = (name, columns) => ({
    [name]: zeros('uint8', [experts, columns, width / 2]),
    [`${name} scales`]: zeros('float16', [experts, columns, width / 32]),
    [`${name} bias`]: zeros('float16', [experts, columns]),
  });
  const weights = { ...projection('up', 2 * width), ...projection('down', width) };
  const attributes = {
    k: 4,
    block_size: 32,
    activation_type: 'swiglu',
    swiglu_fusion: 1,
    normalize_routing_weights: 1,
  };
  const file = model({
    domains: ['com.microsoft'],
    inputs: { x: ['float16', ['tokens', width]], logits: ['float16', ['tokens', experts]] },
    outputs: { y: ['float16'] },
    weights,
    nodes: [node('com.microsoft.QMoE', ['x', 'logits', ...Object.keys(weights)], ['y'], attributes)],
  });
  const feedsOf = (_, tokens) => ({
    x: zeros('float16', [tokens, width]),
    logits: zeros('float16', [tokens, experts]),
  });
  return expectWhollyOnGpu(file, feedsOf, [
    [PLANNED, 1024],
    [PLANNED, 1],
  ]);
});
