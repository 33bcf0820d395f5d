// Times a training step of the U-Net on WebGPU, beside TF.js's and onnxruntime-web's forward pass, in Node. The engines
// alternate; a round's time is the median of its steps, and an engine's time is its best round. A step includes the
// upload and the read-back.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { parseArgs } from 'node:util';
import * as ort from 'onnxruntime-web';
import * as dunlin from '../../dist/dunlin.mjs';
import { countCalls, ENGINES, realAdapter } from '../gpu-engines.mjs';
import { table, times } from '../report.mjs';
import { median, repeat } from '../timing.mjs';
import { batches, checkLosses, largestDifference, TRAINING } from './task.mjs';

// TF.js looks for WebGPU as it loads, so it comes after gpu-engines.mjs has set that up.
const { openTfjs, TFJS_VERSION } = await import('./tfjs.mjs');

ort.env.wasm.numThreads = 1;

const CHECKED = { runs: 3, milliseconds: 0 };
const TIMED = { runs: 3, milliseconds: 400 };
const ROUNDS = 3;
const LONG_RUN = 1000;

const { values: options } = parseArgs({
  options: {
    sizes: { type: 'string', default: '300,556' },
    json: { type: 'string', default: 'build/bench-gpu-training.json' },
  },
});

/** Counts buffers where they are made, so that both engines are measured alike. */
function watchMemory() {
  const [meters, owners] = [new Map(), new WeakMap()];
  const { createBuffer } = GPUDevice.prototype;
  const { destroy } = GPUBuffer.prototype;
  GPUDevice.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    const meter = meters.get(this) ?? { bytes: 0, peak: 0 };
    meter.bytes += buffer.size;
    meter.peak = Math.max(meter.peak, meter.bytes);
    meters.set(this, meter);
    owners.set(buffer, meter);
    return buffer;
  };
  GPUBuffer.prototype.destroy = function () {
    if (owners.has(this)) owners.get(this).bytes -= this.size;
    owners.delete(this);
    destroy.call(this);
  };
  return async function peakDuring(device, action) {
    const meter = meters.get(device);
    meter.peak = meter.bytes;
    await action();
    return meter.peak;
  };
}
const peakDuring = watchMemory();

async function openDunlin(model) {
  const trainer = await dunlin.Trainer.create(model, { ...TRAINING, executionProviders: ['webgpu'] });
  return Object.assign(trainer, { device: await dunlin.env.webgpu.device });
}

const load = (size) => [readFileSync(`.cache/workloads/unet-${size}/model.onnx`), batches(dunlin, size)];

async function checkForward(size) {
  const [model, [[feeds]]] = load(size);
  const [trainer, session] = [await openDunlin(model), await ort.InferenceSession.create(model)];
  const expected = await session.run({ raw: new ort.Tensor('float32', feeds.raw.data, feeds.raw.dims) });
  const forwardDifference = largestDifference((await trainer.run(feeds)).logits, expected.logits);
  await Promise.all([trainer.release(), session.release()]);
  return { forwardDifference };
}

async function runLong(size) {
  const [model, sets] = load(size);
  const trainer = await openDunlin(model);
  const step = (n) => trainer.step(...sets[n % sets.length]);
  const longPeakBytes = await peakDuring(trainer.device, () => repeat(step, { runs: LONG_RUN, milliseconds: 0 }));
  await trainer.release();
  return { longPeakBytes };
}

async function compare(size) {
  const [model, sets] = load(size);
  const engines = { tfjs: await openTfjs(model), dunlin: await openDunlin(model) };
  const row = {};
  const stepper = (name) => async (n) => (await engines[name].step(...sets[n % sets.length])).loss;
  for (const [name, { device }] of Object.entries(engines)) {
    const [step, losses] = [stepper(name), []];
    const [firstMs] = (await repeat(async (n) => losses.push(await step(n)), CHECKED)).times;
    row[name] = { losses, firstMs, rounds: [] };
    row[name].peakBytes = await peakDuring(device, async () =>
      Object.assign(row[name], await countCalls(() => step(1))),
    );
  }
  checkLosses(row.dunlin.losses, row.tfjs.losses);
  const captured = await ENGINES.captured(model, {}, sets[0][0]);
  const runs = {
    tfjs: stepper('tfjs'),
    dunlin: stepper('dunlin'),
    captured: (n) => captured.run(sets[n % sets.length][0]),
  };
  await repeat(runs.captured, CHECKED);
  row.captured = { rounds: [] };
  for (let round = 0; round < ROUNDS; round++) {
    for (const name in runs) row[name].rounds.push(median((await repeat(runs[name], TIMED)).times));
  }
  for (const name in runs) row[name].ms = Math.min(...row[name].rounds);
  for (const engine of [...Object.values(engines), captured.session]) await engine.release();
  return row;
}

const adapter = await realAdapter();
const card = `${adapter.info.device} (${adapter.info.description})`;
const rows = options.sizes.split(',').map((size) => ({ size: Number(size) }));
mkdirSync(dirname(options.json), { recursive: true });
for (const measure of [compare, checkForward, runLong]) {
  for (const row of rows) {
    console.error(`${measure.name}, size ${row.size}`);
    Object.assign(row, await measure(row.size));
    writeFileSync(
      options.json,
      `${JSON.stringify({ card, node: process.version, tfjs: TFJS_VERSION, rows }, null, 2)}\n`,
    );
  }
}

const megabytes = (bytes) => (bytes / 1e6).toFixed(0);
const line = (title, show) => [title, ...rows.map(show)];
const summary = table([
  line('U-Net training', ({ size }) => String(size)),
  line('TF.js, ms a step', ({ tfjs }) => tfjs.ms.toFixed(0)),
  line('Dunlin, ms a step', ({ dunlin }) => dunlin.ms.toFixed(1)),
  line('speed-up', ({ tfjs, dunlin }) => times(tfjs.ms / dunlin.ms)),
  line("onnxruntime-web's captured forward pass, ms", ({ captured }) => captured.ms.toFixed(1)),
  line("Dunlin's step, in those passes", ({ captured, dunlin }) => (dunlin.ms / captured.ms).toFixed(1)),
  line('TF.js, peak MB', ({ tfjs }) => megabytes(tfjs.peakBytes)),
  line('Dunlin, peak MB', ({ dunlin }) => megabytes(dunlin.peakBytes)),
  line(`the same over ${LONG_RUN} steps`, (row) => megabytes(row.longPeakBytes)),
  line("largest difference from onnxruntime-web's logits", (row) => row.forwardDifference.toExponential(1)),
]);
console.log(
  `\n${card}; Node ${process.version}; TF.js ${TFJS_VERSION}\n\n${summary}\n\nEvery round is in ${options.json}.`,
);
process.exit(0);
