// The files that each version from 0.2.0 has stored still open. tests/stored/write.mjs writes them.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { env, InferenceSession, Trainer } from 'dunlin';
import * as peft from '../adapters/peft.mjs';
import { lossesOf, SEGMENTATION, TRAINED } from '../stored/subjects.mjs';
import { commandIn } from '../support/command.mjs';
import { expectClose } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';

env.wasm.numThreads = 1;
const VERSIONS = readdirSync('tests/stored').filter((name) => /^\d/.test(name));
assert.ok(VERSIONS.includes('0.2.0'));

for (const version of VERSIONS) {
  const stored = (name) => resolve('tests/stored', version, name);

  test(`a checkpoint of ${version} goes on as it did`, async (t) => {
    const trainer = await peft.open(t, Trainer, TRAINED.model, TRAINED.options);
    await trainer.restore(readFileSync(stored('checkpoint.safetensors')));
    expectClose(await lossesOf(trainer), JSON.parse(readFileSync(stored('losses.json'))));
  });

  test(`an adapter of ${version} answers as PEFT's does`, async (t) => {
    const expected = peft.expectedIn(peft.LLAMA);
    const session = await peft.open(t, InferenceSession, expected.model);
    await session.setAdapter(readFileSync(stored('adapter.safetensors')));
    await peft.expectAnswers(session, expected);
  });

  test(`a segmenter of ${version} gives its settings to a site`, (t) => {
    const folder = folderWith(t, {});
    commandIn(folder).text('compile --task segment --out site', stored('segmenter.onnx'));
    const [settings] = readFileSync(join(folder, 'site/index.html'), 'utf8').match(/(?<=application\/json">).*(?=<)/);
    const { segmenter } = JSON.parse(settings);
    for (const [key, value] of Object.entries(SEGMENTATION)) assert.deepEqual(segmenter[key], value, key);
  });
}
