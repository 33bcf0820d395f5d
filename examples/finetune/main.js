// Trains a segmentation model on painted labels. The address may give ?model=URL, &backend=wasm or webgpu, and
// &sizes=300,556, which starts the benchmark.
import { listBackends, Trainer } from 'dunlin';
import { byId, element, formatTime, plural, report } from '../page.js';
import { measure } from './benchmark.js';
import { drawCurve } from './curve.js';
import { Easel } from './easel.js';
import { inputLayout, layoutOf, toInput, toLabels, zeros } from './layout.js';

const FREE_SIZE = 300;
const PREDICTION_MS = 200;

// biome-ignore format: a line a stroke
const SAMPLE_STROKES = [
  { label: 1, points: [[0.08, 0.12], [0.22, 0.35], [0.4, 0.42]] },
  { label: 1, points: [[0.75, 0.08], [0.83, 0.31], [0.78, 0.5]] },
  { label: 1, points: [[0.15, 0.6], [0.23, 0.74]] },
  { label: 2, points: [[0.31, 0.56], [0.42, 0.75], [0.39, 0.93]] },
  { label: 2, points: [[0.54, 0.4], [0.55, 0.53], [0.69, 0.6]] },
  { label: 2, points: [[0.95, 0.12], [0.95, 0.5], [0.82, 0.7]] },
  { label: 3, points: [[0.02, 0.62], [0.05, 0.72]] },
  { label: 3, points: [[0.645, 0.21], [0.71, 0.33]] },
];

const query = new URLSearchParams(location.search);
const status = byId('status');
const [rate, sizes] = [byId('rate', HTMLInputElement), byId('sizes', HTMLInputElement)];
const curve = /** @type {Element} */ (document.querySelector('#curve'));
const easel = new Easel();

/** @type {Trainer.Options} */
const options = { loss: 'bce-with-logits' };
/** @type {ImageBitmap} */
let picture;
/** @type {Awaited<ReturnType<typeof openModel>> | undefined} */
let current;
let isTraining = false;

/** @param {number} bytes */
const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;

/** @param {string} url */
async function download(url) {
  const response = await fetch(url).catch(({ message }) =>
    Promise.reject(new Error(`cannot fetch ${url}: ${message}`)),
  );
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  return new File([await response.blob()], new URL(response.url).pathname.split('/').at(-1) ?? '');
}

/** @param {File} file */
async function openModel(file) {
  const trainer = await Trainer.create(file, options);
  try {
    const input = inputLayout(trainer, FREE_SIZE);
    const outputs = await trainer.run({ [trainer.inputNames[0]]: zeros(input) });
    const output = layoutOf(outputs[trainer.outputNames[0]].dims);
    return { file, trainer, input, output, losses: /** @type {number[]} */ ([]) };
  } catch (error) {
    await trainer.release();
    throw error;
  }
}

/** @typedef {NonNullable<typeof current>} Model */

/** @param {Model} model */
const feedsOf = ({ trainer, input, output }) => ({ [trainer.inputNames[0]]: toInput(picture, input, output) });

/** @param {Model} model */
async function predict(model, feeds = feedsOf(model)) {
  const outputs = await model.trainer.run(feeds);
  easel.showPrediction(/** @type {Float32Array} */ (outputs[model.trainer.outputNames[0]].data));
}

/** The model that is open stays so if this one is no good. @param {File} file */
async function useModel(file) {
  report(status, 'Loading the model…');
  const model = await openModel(file);
  await current?.trainer.release();
  current = model;
  easel.setLayout(model.output);
  drawCurve(curve, []);
  for (const id of ['steps', 'loss', 'step-time', 'memory']) byId(id).textContent = '–';
  await predict(model);
  const { backend, weightMetadata } = model.trainer;
  const count = weightMetadata.reduce((sum, { shape }) => sum + shape.map(Number).reduce((a, b) => a * b, 1), 0);
  report(status, `${file.name} is ready, on ${backend}: ${count.toLocaleString('en')} weights to train.`);
}

/** @param {Model} model */
async function train(model) {
  const { trainer, losses, output } = model;
  const feeds = feedsOf(model);
  report(status, `Training on ${trainer.backend}. You can go on painting.`);
  for (let predictedAt = 0; isTraining; await new Promise((resume) => setTimeout(resume))) {
    if (!easel.labels.some(Boolean)) throw new Error('Paint some labels first.');
    if (rate.validity.valid) trainer.learningRate = rate.valueAsNumber;
    const labels = toLabels(easel.labels, output);
    const start = performance.now();
    const { loss, skipped, peakBytes } = await trainer.step(feeds, labels);
    if (skipped) throw new Error('The loss or its gradient is not finite. Lower the learning rate, and start again.');
    byId('step-time').textContent = formatTime(performance.now() - start);
    byId('steps').textContent = String(losses.push(loss));
    byId('loss').textContent = loss.toPrecision(3);
    byId('memory').textContent = megabytes(peakBytes);
    drawCurve(curve, losses);
    if (performance.now() - predictedAt < PREDICTION_MS) continue;
    await predict(model, feeds);
    predictedAt = performance.now();
  }
  await predict(model, feeds);
  report(status, `Paused after ${plural(losses.length, 'step')}.`);
}

/** @param {Model} model */
async function save({ trainer, file }) {
  const href = URL.createObjectURL(new Blob([await trainer.export()]));
  element('a', { href, download: `${file.name.replace(/\.onnx$/, '')}-tuned.onnx` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The page's own trainer waits in a checkpoint, so that its memory is not counted. @param {Model} model */
async function benchmark(model) {
  const line = byId('benchmark-status');
  const wanted = sizes.value.split(',').map(Number);
  if (!wanted.every((size) => Number.isInteger(size) && size > 0)) {
    return report(line, new Error('The sizes must be whole numbers, such as 300,556.'));
  }
  const bytes = new Uint8Array(await model.file.arrayBuffer());
  const checkpoint = await model.trainer.save();
  await model.trainer.release();
  const results = [];
  byId('rows').replaceChildren();
  for (const size of wanted) {
    report(line, `Timing size ${size}…`);
    const optimizer = /** @type {const} */ ({ name: 'adam', learningRate: 1e-4 });
    const result = await measure(bytes, { ...options, optimizer }, picture, size).catch(({ message }) => ({
      size,
      error: String(message),
    }));
    results.push(result);
    byId('rows').append(element('tr', {}, element('td', {}, String(size)), ...cellsOf(result)));
    byId('json').textContent = JSON.stringify({ model: model.file.name, results }, null, 2);
    byId('results').hidden = false;
  }
  model.trainer = await Trainer.create(model.file, options);
  await model.trainer.restore(checkpoint);
  report(line, `Done, on ${model.trainer.backend}. The last two columns compare the logits with onnxruntime-web's.`);
}

/** @param {Awaited<ReturnType<typeof measure>> | { error: string }} result */
function cellsOf(result) {
  if ('error' in result) return [element('td', { colSpan: 5, className: 'status error' }, result.error)];
  const { medianMs, leastMs, peakBytes, largestDifference, differingSigns } = result;
  const texts = [formatTime(medianMs), formatTime(leastMs), megabytes(peakBytes), largestDifference.toExponential(1)];
  return [...texts, String(differingSigns)].map((text) => element('td', {}, text));
}

// ---- The controls. One action runs at a time, and asking for another pauses the training.

let turn = Promise.resolve();

/** @param {() => Promise<unknown>} action */
function act(action) {
  setTraining(false);
  turn = turn
    .then(action)
    .catch((error) => {
      setTraining(false);
      report(status, error);
    })
    .then(() => {
      for (const id of ['train', 'reset', 'download', 'benchmark']) byId(id, HTMLButtonElement).disabled = !current;
    });
}

/** @param {(model: Model) => Promise<unknown>} action */
const actOnModel = (action) => act(async () => current && action(current));

/** @param {boolean} on */
function setTraining(on) {
  isTraining = on;
  byId('train').textContent = on ? 'Pause' : 'Train';
}

/**
 * @param {string} id
 * @param {(file: File) => Promise<void>} use
 */
function onFile(id, use) {
  const input = byId(id, HTMLInputElement);
  input.onchange = () => {
    const file = input.files?.[0];
    if (file) act(() => use(file));
    input.value = '';
  };
}

/**
 * @param {File} file
 * @param {import('./easel.js').Stroke[]} strokes
 */
async function usePicture(file, strokes = []) {
  picture = await createImageBitmap(file).catch(() => Promise.reject(new Error(`${file.name} is not an image`)));
  easel.setPicture(picture);
  easel.setStrokes(strokes);
  if (current) await predict(current);
}

byId('train').onclick = () => {
  if (isTraining) return setTraining(false);
  actOnModel(train);
  setTraining(true);
};
byId('reset').onclick = () => actOnModel(({ file }) => useModel(file));
byId('download').onclick = () => actOnModel(save);
byId('benchmark').onclick = () => actOnModel(benchmark);
onFile('model-file', useModel);
onFile('image-file', usePicture);

drawCurve(curve, []);
act(async () => {
  const hasGpu = async () => (await listBackends()).some(({ name, reason }) => name === 'webgpu' && !reason);
  options.executionProviders = [query.get('backend') ?? ((await hasGpu()) ? 'webgpu' : 'wasm')];
  await usePicture(await download('glands.jpg'), SAMPLE_STROKES);
  await useModel(await download(query.get('model') ?? 'unet.onnx'));
});
sizes.value = query.get('sizes') ?? sizes.value;
if (query.has('sizes')) actOnModel(benchmark);
