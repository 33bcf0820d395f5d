// Saves the adapter that a trainer starts from, as PEFT's folder: node start.mjs MODEL OPTIONS FOLDER
import { writeFileSync } from 'node:fs';
import { Trainer } from 'dunlin';

const [model, options, folder] = process.argv.slice(2);
const trainer = await Trainer.create(model, JSON.parse(options));
const { weights, config } = await trainer.saveAdapter();
await trainer.release();
writeFileSync(`${folder}/adapter_model.safetensors`, weights);
writeFileSync(`${folder}/adapter_config.json`, JSON.stringify(config));
