// The six families from onnxruntime-genai's builder, decoded by hand: their answers, and where their kernels run.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as dunlin from 'dunlin';
import { expectClose } from '../support/expect.mjs';
import { chooseDriver } from '../support/gpu.mjs';
import { take } from './decoding.mjs';
import { stepsByHand } from './llamas.mjs';

chooseDriver();
dunlin.env.wasm.numThreads = 1;

export const DECODERS = ['llama', 'qwen3', 'gemma3', 'lfm2', 'qwen3.5', 'gpt-oss'].flatMap((family) =>
  ['cpu', 'webgpu'].map((target) => `${family}-int4-${target}`),
);

// The references do not round their activations, as the files' accuracy_level would let the CPU.
const OPTIONS = {
  wasm: { precision: 'exact' },
  webgpu: { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' },
};
const KERNELS = { GroupQueryAttention: 'attention', LinearAttention: 'linear attention', QMoE: 'experts' };

/** Each of those operators has its own kernel and no loop, and on WebGPU nothing is left to the CPU. */
export function expectOwnKernels(session) {
  const kernels = session.placement();
  const kindsOf = (name) =>
    kernels.filter(({ nodes }) => nodes.some((node) => node.name === name)).map(({ kind }) => kind);
  for (const { name, operator } of kernels.flatMap(({ nodes }) => nodes))
    if (KERNELS[operator]) assert.ok(kindsOf(name).includes(KERNELS[operator]), `${name} was taken apart`);
  const isMisplaced = ({ kind, device }) => kind === 'repeat' || (session.backend === 'webgpu' && device === 'cpu');
  assert.deepEqual(kernels.filter(isMisplaced), []);
}

/** Tries the longest `promptCount` of the recorded prompts, since each compiles shaders of its own. */
export function testDecoder(name, provider, promptCount = 3) {
  const tolerance = name.endsWith('cpu') ? 1e-4 : 4e-3; // the others are in float16
  const folder = `tests/generation/tiny-${name}`;
  const runs = JSON.parse(readFileSync(`${folder}/expected.json`)).sort((a, b) => b.prompt.length - a.prompt.length);

  test(`${name} gives onnxruntime's tokens and logits on ${provider}`, async (t) => {
    const session = await dunlin.InferenceSession.create(`${folder}/model.onnx`, OPTIONS[provider]);
    t.after(() => session.release());
    for (const { prompt, tokens, firstLogits, lastLogits } of runs.slice(0, promptCount)) {
      const steps = await take(stepsByHand(dunlin, session, prompt), tokens.length);
      expectClose(steps[0].logits, firstLogits, tolerance);
      assert.deepEqual(
        steps.map(({ token }) => token),
        tokens,
      );
      expectClose(steps.at(-1).logits, lastLogits, tolerance);
    }
    expectOwnKernels(session);
  });
}
