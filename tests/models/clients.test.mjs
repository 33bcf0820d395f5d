// Client libraries, unmodified, give the same results on Dunlin as on their own onnxruntime-web. The peer always
// runs on wasm: on a software GPU it would take minutes.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { TRANSFORMERS, TRANSFORMERS_3, useClients, VAD } from '../apps/clients.mjs';
import { spectrogram } from '../apps/spectrogram.mjs';
import { relativeL2 } from '../conformance/sample.mjs';

const { onPeer, onDunlin } = useClients({ before, after });

const FLOAT32_ERROR = 1e-4;
/** Rounding to 8 bits magnifies the last bit of a sum, so quantised results are held against the float32 model's. */
const TIMES_THE_PEERS_ERROR = 1.25;

function assertWithin(t, actual, expected, limit) {
  assert.equal(actual.length, expected.length);
  const error = relativeL2(actual, expected);
  t.diagnostic(`relative error ${error.toPrecision(3)}, limit ${limit.toPrecision(3)}`);
  assert.ok(error <= limit, `the relative error is ${error}, above ${limit}`);
}

/** Runs a task on each back end, and gives `check` the subtest and the result. */
async function onEachDevice(t, client, task, options, check) {
  for (const device of ['wasm', 'webgpu'])
    await t.test(device, async (t) => check(t, await onDunlin(client, task, { ...options, device })));
}

test('transformers.js 4 extracts features', async (t) => {
  const exact = await onPeer(TRANSFORMERS, 'embed');
  for (const dtype of ['fp32', 'q8', 'q4']) {
    await t.test(dtype, async (t) => {
      const limit =
        dtype === 'fp32'
          ? FLOAT32_ERROR
          : TIMES_THE_PEERS_ERROR * relativeL2(await onPeer(TRANSFORMERS, 'embed', { dtype }), exact);
      await onEachDevice(t, TRANSFORMERS, 'embed', { dtype }, (t, result) => assertWithin(t, result, exact, limit));
    });
  }

  await t.test('fp16', async (t) => {
    const limit = TIMES_THE_PEERS_ERROR * relativeL2(await onPeer(TRANSFORMERS, 'embed', { dtype: 'fp16' }), exact);
    // The library refuses the dtype on a GPU without shader-f16, but takes the same file by its name.
    const byName = { device: 'webgpu', model_file_name: 'model_fp16' };
    for (const options of [{ device: 'wasm', dtype: 'fp16' }, byName])
      await t.test(options.device, async (t) =>
        assertWithin(t, await onDunlin(TRANSFORMERS, 'embed', options), exact, limit),
      );
  });
});

test('transformers.js 3 extracts features', async (t) => {
  const expected = await onPeer(TRANSFORMERS_3, 'embed');
  await onEachDevice(t, TRANSFORMERS_3, 'embed', {}, (t, result) => assertWithin(t, result, expected, FLOAT32_ERROR));
});

for (const dtype of ['fp32', 'q8']) {
  test(`transformers.js 4 translates with T5 in ${dtype}`, async (t) => {
    const expected = await onPeer(TRANSFORMERS, 'translate', { dtype });
    assert.match(expected, /maison/);
    await onEachDevice(t, TRANSFORMERS, 'translate', { dtype }, (_, result) => assert.equal(result, expected));
  });
}

test('transformers.js 4 generates text with SmolLM2 in q4', async (t) => {
  const expected = await onPeer(TRANSFORMERS, 'complete', { dtype: 'q4' });
  assert.match(expected, /Paris/);
  await onEachDevice(t, TRANSFORMERS, 'complete', { dtype: 'q4' }, (_, result) => assert.equal(result, expected));
});

test("transformers.js 4's one-node models", async (t) => {
  const [expected, results] = [await onPeer(TRANSFORMERS, 'operate'), await onDunlin(TRANSFORMERS, 'operate')];
  for (const [i, { name, dims, data }] of expected.entries()) {
    await t.test(name, () => {
      assert.deepEqual(results[i].dims, dims);
      assert.ok(relativeL2(results[i].data, data) < FLOAT32_ERROR);
    });
  }
});

test("Kokoro's spectrogram", async (t) => {
  const [expected, result] = [await onPeer(TRANSFORMERS, 'speak'), await onDunlin(TRANSFORMERS, 'speak')];
  assertWithin(t, spectrogram(result), spectrogram(expected), 1e-2);
});

test('vad-web finds the segments of a recording', async () => {
  const expected = await onPeer(VAD, 'segment');
  assert.equal(expected.length, 2);
  assert.deepEqual(await onDunlin(VAD, 'segment'), expected);
});

for (const model of ['v5', 'v6']) {
  test(`vad-web follows a microphone with Silero ${model}`, async (t) => {
    const [expected, result] = [await onPeer(VAD, 'listen', { model }), await onDunlin(VAD, 'listen', { model })];
    assert.equal(expected.segments.length, 2);
    assert.deepEqual(result.segments, expected.segments);
    assertWithin(t, result.probabilities, expected.probabilities, FLOAT32_ERROR);
  });
}
