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

const onBoth = async (client, task, options, device = 'wasm') => [
  await onDunlin(client, task, { ...options, device }),
  await onPeer(client, task, options),
];

for (const device of ['wasm', 'webgpu']) {
  for (const [version, client] of Object.entries({ 4: TRANSFORMERS, 3: TRANSFORMERS_3 })) {
    test(`${device}: transformers.js ${version} extracts features in fp32`, async (t) => {
      assertWithin(t, ...(await onBoth(client, 'embed', {}, device)), FLOAT32_ERROR);
    });
  }

  for (const dtype of ['q8', 'fp16', 'q4']) {
    test(`${device}: transformers.js 4 extracts features in ${dtype}`, async (t) => {
      const [exact, peers] = [await onPeer(TRANSFORMERS, 'embed'), await onPeer(TRANSFORMERS, 'embed', { dtype })];
      // The library refuses fp16 on a GPU without shader-f16, but takes the same file by its name.
      const file = device === 'webgpu' && dtype === 'fp16' ? { model_file_name: 'model_fp16' } : { dtype };
      const result = await onDunlin(TRANSFORMERS, 'embed', { device, ...file });
      assertWithin(t, result, exact, TIMES_THE_PEERS_ERROR * relativeL2(peers, exact));
    });
  }

  // Each in the library's default precision for the device.
  const dtype = device === 'wasm' ? 'q8' : 'fp32';
  test(`${device}: transformers.js 4 translates with T5 in ${dtype}`, async () => {
    const [result, expected] = await onBoth(TRANSFORMERS, 'translate', { dtype }, device);
    assert.match(expected, /maison/);
    assert.equal(result, expected);
  });

  test(`${device}: transformers.js 4 generates text with SmolLM2 in q4`, async () => {
    const [result, expected] = await onBoth(TRANSFORMERS, 'complete', { dtype: 'q4' }, device);
    assert.match(expected, /is( \w+){2}/);
    assert.equal(result, expected);
  });
}

test('wasm: transformers.js 4 extracts features from padded batches of changing shape', async (t) => {
  const batches = [['The dunlin is a small wader.'], ['Birds.', 'It spends the winter on mudflats, in flocks.']];
  assertWithin(t, ...(await onBoth(TRANSFORMERS, 'embed', { batches })), FLOAT32_ERROR);
});

test("wasm: transformers.js 4's one-node models", async () => {
  const [results, expected] = await onBoth(TRANSFORMERS, 'operate');
  for (const [i, { name, dims, data }] of expected.entries()) {
    assert.deepEqual(results[i].dims, dims, name);
    assert.ok(relativeL2(results[i].data, data) < FLOAT32_ERROR, name);
  }
});

// See `kokoro` in tests/apps/hub.py. The published file does not match, and is reported as a known miss.
const KOKORO_FILES = { model_steady: false, model: 'it reads the phases of STFT bins that are only rounding noise' };
for (const [model_file_name, todo] of Object.entries(KOKORO_FILES)) {
  test(`wasm: Kokoro's spectrogram, from ${model_file_name}.onnx`, { todo }, async (t) => {
    const [result, expected] = await onBoth(TRANSFORMERS, 'speak', { model_file_name });
    assert.equal(result.length, expected.length);
    assertWithin(t, spectrogram(result), spectrogram(expected), 0.02);
  });
}

test('wasm: vad-web finds the segments of a recording', async () => {
  const expected = await onPeer(VAD, 'segment');
  assert.equal(expected.length, 2);
  assert.deepEqual(await onDunlin(VAD, 'segment'), expected);
});

for (const model of ['v5', 'v6']) {
  test(`wasm: vad-web follows a microphone with Silero ${model}`, async (t) => {
    const [result, expected] = await onBoth(VAD, 'listen', { model });
    assert.equal(expected.segments.length, 2);
    assert.deepEqual(result.segments, expected.segments);
    assertWithin(t, result.probabilities, expected.probabilities, FLOAT32_ERROR);
  });
}
