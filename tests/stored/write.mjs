// Writes what this version stores into a folder named after it. Once that version is released, its folder is never
// written again, and tests/node/stored.test.mjs opens it in every later one.
//
//     node tests/stored/write.mjs
import { mkdirSync, writeFileSync } from 'node:fs';
import * as dunlin from 'dunlin';
import * as peft from '../adapters/peft.mjs';
import { brightness, withSegmentation } from '../site/models.mjs';
import { lossesOf, SEGMENTATION, TRAINED } from './subjects.mjs';

dunlin.env.wasm.numThreads = 1;
const folder = `tests/stored/${dunlin.env.versions.dunlin}`;
mkdirSync(folder);

const trainer = await dunlin.Trainer.create(TRAINED.model, TRAINED.options);
await lossesOf(trainer);
writeFileSync(`${folder}/checkpoint.safetensors`, await trainer.save());
writeFileSync(`${folder}/losses.json`, `${JSON.stringify(await lossesOf(trainer))}\n`);

const { model, options, batches } = peft.expectedIn(peft.LLAMA);
const adapting = await dunlin.Trainer.create(model, options);
for (const batch of batches) await adapting.step(...peft.batchOf(batch));
writeFileSync(`${folder}/adapter.safetensors`, (await adapting.saveAdapter()).weights);

writeFileSync(`${folder}/segmenter.onnx`, withSegmentation(brightness(), SEGMENTATION));
