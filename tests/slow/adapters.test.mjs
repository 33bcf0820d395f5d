// LoRA on WebGPU, on the weights of a compiled site, and its memory.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { checkFormat, FORMATS, fileOf, WIDE } from '../adapters/formats.mjs';
import { checkMemory, STORAGES } from '../adapters/memory.mjs';
import * as peft from '../adapters/peft.mjs';
import { commandIn } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { chooseDriver } from '../support/gpu.mjs';

chooseDriver();

test('webgpu: a session swaps adapters', (t) => peft.swapAdapters(t, 'webgpu'));

for (const folder of [peft.LLAMA, peft.HALF_LLAMA]) {
  test(`webgpu: ${folder} follows PEFT`, async (t) => {
    const expected = peft.expectedIn(folder);
    await peft.checkExport(t, await peft.followPeft(t, expected, 'webgpu'), expected);
  });
}

test('webgpu: LoRA trains a dynamic int8 model', (t) => checkFormat(t, fileOf('dynamic'), FORMATS.dynamic, 'webgpu'));

for (const storage of Object.keys(STORAGES)) {
  test(`webgpu: a step holds no expanded copy of ${storage} weights`, (t) => checkMemory(t, storage, 'webgpu'));
}

for (const [weights, noise] of Object.entries({ float16: 0.01, int8: 0.05, int4: 0.3 })) {
  test(`LoRA trains the weights that "compile --weights ${weights}" writes`, async (t) => {
    const folder = folderWith(t, { 'wide.onnx': WIDE.original });
    commandIn(folder).text(`compile wide.onnx --out site --weights ${weights}`);
    const file = readdirSync(folder, { recursive: true }).find((name) => /^site.*\.onnx$/.test(name));
    await checkFormat(t, join(folder, file), { ...WIDE, noise }, 'wasm');
  });
}
