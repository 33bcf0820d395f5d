// LoRA on WebGPU, on the weights of a compiled site, and its memory.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Trainer } from 'dunlin';
import { checkFormat, WIDE } from '../adapters/formats.mjs';
import { checkMemory, STORAGES } from '../adapters/memory.mjs';
import * as peft from '../adapters/peft.mjs';
import { commandIn } from '../support/command.mjs';
import { expectClose } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';
import { chooseDriver } from '../support/gpu.mjs';

chooseDriver();

test('webgpu: a session swaps adapters', (t) => peft.swapAdapters(t, 'webgpu'));

// Each shape takes shaders of its own, so this keeps to the first.
test("webgpu: the 4-bit Llama has PEFT's first loss, and the gradients that wasm has", async (t) => {
  const { model, options, batches, losses } = peft.expectedIn(peft.LLAMA);
  const gradientsOn = async (provider) => {
    const trainer = await peft.open(t, Trainer, model, { ...options, executionProviders: [provider] });
    const steps = [await trainer.step(...peft.batchOf(batches[0])), await trainer.step(...peft.batchOf(batches[0]))];
    expectClose([steps[0].loss], [losses[0]]);
    return [steps[0].gradientNorm, steps[1].gradientNorm, steps[1].loss];
  };
  expectClose(await gradientsOn('webgpu'), await gradientsOn('wasm'), 1e-4);
});

// An activation that lies between two quants may go either way.
for (const storage of Object.keys(STORAGES)) {
  test(`webgpu: a step holds no expanded copy of ${storage} weights, and agrees with wasm`, async (t) => {
    const [onGpu, onCpu] = [await checkMemory(t, storage, 'webgpu'), await checkMemory(t, storage, 'wasm')];
    expectClose([onGpu], [onCpu], storage === 'dynamic int8' ? 1e-2 : 1e-4);
  });
}

for (const [weights, noise] of Object.entries({ float16: 0.01, int8: 0.05, int4: 0.3 })) {
  test(`LoRA trains the weights that "compile --weights ${weights}" writes`, async (t) => {
    const folder = folderWith(t, { 'wide.onnx': WIDE.original });
    commandIn(folder).text(`compile wide.onnx --out site --weights ${weights}`);
    const file = readdirSync(folder, { recursive: true }).find((name) => /^site.*\.onnx$/.test(name));
    await assert.rejects(Trainer.create(join(folder, file), WIDE.options), /no weights to train/);
    await checkFormat(t, join(folder, file), { ...WIDE, noise }, 'wasm');
  });
}
