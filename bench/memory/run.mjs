// Times runs in tiles beside whole ones, and training within a limit beside training with none. It runs in Node.
import { parseArgs } from 'node:util';
import { env, InferenceSession, Trainer } from 'dunlin';
import { nodeGpu } from '../../tests/support/gpu.mjs';
import { calibrate } from '../../tests/support/tuning.mjs';
import { difference, measuredRun } from '../../tests/tiling/measure.mjs';
import { table } from '../report.mjs';

const USAGE = `usage: run.mjs unet|meshnet|vae|training [--size N] [--whole N] [--memory MB] [--provider wasm|webgpu] [--threads N]

--size     the side of the input; for the VAE, of its picture
--whole    the side at which the untiled time is taken, and the tiles are checked
--memory   the limit; for training, the default is 45% of what a step takes with none

Past a side of 104, a training step on wasm recomputes even with no limit; training.c takes larger ones natively.
WebGPU is at its default limits, and is SwiftShader unless DUNLIN_GPU=real is set.`;

const TASKS = {
  // It takes sides of 8n + 4.
  unet: { provider: 'wasm', size: 8004, whole: 1004, memory: 256, dims: (side) => [1, 1, 1, side, side] },
  meshnet: { provider: 'webgpu', size: 256, whole: 96, memory: 512, dims: (side) => [1, 1, side, side, side] },
  vae: { provider: 'webgpu', size: 1024, whole: 256, memory: 512, dims: (side) => [1, 4, side / 8, side / 8] },
  training: { provider: 'wasm', size: 96, dims: (side) => [1, 1, side, side, side] },
};

const text = { type: 'string' };
const { values, positionals } = parseArgs({
  options: { size: text, whole: text, memory: text, provider: text, threads: text, help: { type: 'boolean' } },
  allowPositionals: true,
});
const [name = 'unet'] = positionals;
if (values.help || !TASKS[name]) {
  console.log(USAGE);
  process.exit(values.help ? 0 : 1);
}
const { provider, size, whole, memory, dims, threads = 1 } = { ...TASKS[name], ...values };
const path = `.cache/memory-workloads/${name === 'training' ? 'unet3d' : name}/model.onnx`;

env.wasm.numThreads = Number(threads);
const device = provider === 'webgpu' && (await (await (await nodeGpu()).requestAdapter()).requestDevice());
const executionProviders = [device ? { name: provider, device } : provider];
if (device) await calibrate({ InferenceSession }, executionProviders[0]); // or it would be measured during a run

function noise(shape) {
  const data = new Float32Array(shape.reduce((count, length) => count * length));
  for (let i = 0, state = 1; i < data.length; i++) {
    state = (state * 48271) % 0x7fffffff;
    data[i] = state / 0x40000000 - 1;
  }
  return { type: 'float32', dims: shape, data };
}

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

/** Makes the plans, by a run that ends at its first tile. A GPU needs a whole one, to take every stage's weights. */
async function warm(session, feeds) {
  if (device) return session.run(feeds);
  const enough = new Error('enough');
  const onProgress = () => Promise.reject(enough);
  await session.run(feeds, { onProgress }).catch((error) => error === enough || Promise.reject(error));
}

async function timeRun(side, memoryLimit) {
  const session = await InferenceSession.create(path, { executionProviders, memoryLimit });
  const feeds = { input: noise(dims(Number(side))) };
  await warm(session, feeds);
  const result = await measuredRun(session, feeds);
  const strays = session.placement().filter(({ reason }) => reason);
  await session.release();
  if (strays.length) throw new Error(`a kernel left the GPU: ${strays[0].reason}`);
  if (result.peak > memoryLimit) throw new Error(`a limit of ${memoryLimit} took ${result.peak}`);
  return { ...result, side, memoryLimit, each: result.ms / result.outputs.output.data.length };
}

/** The small input is also run under a quarter of the limit, to check the tiles' answer. */
async function compareRuns() {
  const untiled = await timeRun(whole);
  const checked = await timeRun(whole, (memory * 1e6) / 4);
  const error = difference(checked.outputs.output, untiled.outputs.output);
  if (checked.tiles === 1)
    throw new Error('a quarter of --memory takes the --whole size in one tile, which checks nothing');
  if (!(error < 1e-4)) throw new Error(`the tiles' answer differs by ${error}`);
  const row = ({ side, memoryLimit, tiles, peak, ms, each }) => [
    `${name} ${side}, ${provider}`,
    ...(memoryLimit ? [megabytes(memoryLimit), megabytes(peak)] : ['', '']),
    String(tiles),
    (ms / 1000).toFixed(2),
    (each / untiled.each).toFixed(2),
  ];
  const rows = [untiled, checked, await timeRun(size, memory * 1e6)].map(row);
  console.log(table([['', 'Limit, MB', 'Peak, MB', 'Tiles', 'Seconds', 'Time a pixel, over untiled'], ...rows]));
  console.log(`At ${whole}, the tiles differ from the whole run by ${error.toPrecision(2)}.`);
}

async function timeSteps(memoryLimit) {
  const trainer = await Trainer.create(path, { loss: 'mse', executionProviders, memoryLimit });
  const shape = dims(Number(size));
  const batch = [{ input: noise(shape) }, { target: noise(shape.with(1, 2)) }];
  const steps = [];
  while (steps.length < 3) {
    const start = performance.now();
    steps.push({ ...(await trainer.step(...batch)), ms: performance.now() - start });
  }
  await trainer.release();
  const least = (key) => Math.min(...steps.slice(1).map((step) => step[key]));
  return { losses: steps.map(({ loss }) => loss), ms: least('ms'), peak: steps[2].peakBytes };
}

/** A step's peak counts the weights, their moments and the batch too, so the limit is a little under half. */
async function compareTraining() {
  const free = await timeSteps();
  const limit = memory ? memory * 1e6 : Math.round(0.45 * free.peak);
  const limited = await timeSteps(limit);
  if (free.losses.some((loss, step) => !(Math.abs(loss - limited.losses[step]) <= 1e-5 * loss)))
    throw new Error(`the losses differ: ${free.losses} and ${limited.losses}`);
  const row = (title, { peak, ms, losses }) => [
    title,
    megabytes(peak),
    (peak / free.peak).toFixed(2),
    (ms / 1000).toFixed(2),
    (ms / free.ms).toFixed(2),
    losses.map((loss) => loss.toFixed(6)).join(' '),
  ];
  const head = [`3-D U-Net ${size}, ${provider}`, 'Peak, MB', 'Share', 'Seconds a step', 'Ratio', 'Losses'];
  console.log(table([head, row('no limit', free), row(`${megabytes(limit)} MB`, limited)]));
}

await (name === 'training' ? compareTraining() : compareRuns());
process.exit();
