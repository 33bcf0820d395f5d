// LoRA on WebGPU, on the weights of a compiled site, and its memory.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { checkFormat, FORMATS, fileOf } from '../adapters/formats.mjs';
import * as peft from '../adapters/peft.mjs';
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
