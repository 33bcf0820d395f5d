// Trained Whisper-tiny, from two exporters, must hear in a real recording what transformers does.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Tokenizer } from '@huggingface/tokenizers';
import * as ort from 'dunlin';
import { open } from '../generation/context-checks.mjs';
import { take } from '../generation/decoding.mjs';
import { chooseDriver } from '../support/gpu.mjs';

chooseDriver();
/** A step takes SwiftShader a good part of a second. */
const GPU_TOKENS = process.env.DUNLIN_GPU === 'real' ? Infinity : 6;

/** Each has the names of its two files, and gives the decoder's feeds for the encoder's outputs. */
const EXPORTERS = {
  optimum: {
    files: ['encoder_model.onnx', 'decoder_model_merged.onnx'],
    feedsFor: ({ last_hidden_state }) => ({ encoder_hidden_states: last_hidden_state }),
  },
  builder: {
    files: ['encoder.onnx', 'decoder.onnx'],
    feedsFor: ({ hidden_states, ...caches }) =>
      Object.fromEntries(Object.entries(caches).map(([name, cache]) => [name.replace('present', 'past'), cache])),
  },
};

for (const [exporter, { files, feedsFor }] of Object.entries(EXPORTERS)) {
  test(`Whisper-tiny from ${exporter} transcribes a telephone call`, async (t) => {
    const folder = `.cache/generators/whisper-${exporter}`;
    const json = (name) => JSON.parse(readFileSync(`${folder}/${name}.json`));
    const { prompt, forbidden, forbiddenFirst, stop, tokens, text } = json('expected');
    const features = new Float32Array(Uint8Array.from(readFileSync(`${folder}/features.raw`)).buffer);
    const encoder = await open(t, ort, `${folder}/${files[0]}`);
    const encoded = await encoder.run({ [encoder.inputNames[0]]: new ort.Tensor(features, [1, 80, 3000]) });
    const options = { feeds: feedsFor(encoded), stopTokens: [stop], maxTokens: 200 };
    options.logitBias = new Map(forbidden.map((token) => [token, -Infinity]));

    await t.test('on wasm', async (t) => {
      const decoder = await open(t, ort, `${folder}/${files[1]}`);
      const processLogits = (logits, soFar) => {
        if (soFar.length === prompt.length) for (const token of forbiddenFirst) logits[token] = -Infinity;
      };
      const made = await take(ort.generate(decoder, prompt, { ...options, processLogits }));
      const heard = new Tokenizer(json('tokenizer'), json('tokenizer_config')).decode(made, {
        skip_special_tokens: true,
      });
      t.diagnostic(`${made.length} tokens:${heard}`);
      assert.deepEqual([made, heard], [tokens, text]);
      assert.match(heard, /This is Diane in New Jersey/);
    });

    await t.test('on WebGPU', async (t) => {
      const decoder = await open(t, ort, `${folder}/${files[1]}`, { executionProviders: ['webgpu'] });
      assert.deepEqual(await take(ort.generate(decoder, prompt, options), GPU_TOKENS), tokens.slice(0, GPU_TOKENS));
    });
  });
}
