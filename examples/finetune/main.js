// Starts the page from the work that was kept, and lets the visitor choose the model. The address may give ?model=URL,
// &backend=wasm or webgpu, and &sizes=300,556, which starts the benchmark.
import { byId, findModel, isModel, onChoice, onDrop, plural, report } from '../page.js';
import { runBenchmark } from './benchmark.js';
import './contrast.js';
import './files.js';
import { openImages } from './images.js';
import { inTurn, onChange, openModel, project, restorePictures, show } from './project.js';
import { addSample, download } from './sample.js';
import { forget, keep, recall } from './storage.js';
import { pause, restoreTraining, stepCount } from './training.js';

/** @typedef {import('./project.js').ModelChoice} ModelChoice */

const BUILT_IN = 'unet.onnx';
/** @type {ModelChoice['settings']} */
const USUAL_SETTINGS = { activation: 'softmax', range: 'file' };

const query = new URLSearchParams(location.search);
const [status, modelStatus] = [byId('status'), byId('model-status')];
const [activation, range] = [byId('activation', HTMLSelectElement), byId('range', HTMLSelectElement)];

/** @param {number} steps */
const mayDiscard = (steps) => !steps || confirm(`Discard ${plural(steps, 'step')} of training? The labels are kept.`);

function showModel() {
  const { file, weights, backend, settings } = project.model;
  byId('model-facts').textContent = `${file.name}: ${plural(weights, 'weight')} to train, on ${backend}`;
  activation.value = settings.activation;
  range.value = settings.range;
}

/** @param {ModelChoice} choice */
async function useModel({ file, externalData, settings, url }) {
  const model = { file, externalData, settings, url };
  await openModel(model);
  await keep({ model, training: undefined });
}

/** @param {Partial<ModelChoice>} changes */
function changeModel(changes) {
  pause();
  inTurn(modelStatus, async () => {
    try {
      if (!mayDiscard(stepCount())) return;
      report(modelStatus, 'Loading the model…');
      await useModel({ ...project.model, ...changes });
      report(modelStatus, '');
      report(status, `${project.model.file.name} is ready.`);
    } finally {
      showModel();
    }
  });
}

/** @param {string} url */
const useModelAt = async (url) =>
  useModel({ file: await download(url), externalData: [], settings: USUAL_SETTINGS, url });

/**
 * The address's model, or else the one that was kept, with its training, or else the built-in one.
 * @param {Map<IDBValidKey, any>} kept
 */
async function openFirstModel(kept) {
  const [url, choice, training] = [query.get('model'), kept.get('model'), kept.get('training')];
  const isAnother = url && url !== choice?.url && mayDiscard(training?.losses.length ?? 0);
  if (isAnother) await useModelAt(url).catch((error) => report(modelStatus, error));
  if (project.model) return;
  if (!choice) return useModelAt(BUILT_IN);
  await openModel(choice);
  if (training) await restoreTraining(training);
}

async function start() {
  const kept = await recall();
  await openFirstModel(kept);
  /** @type {Error[]} */
  const failures = [];
  show((await restorePictures(kept, (error) => failures.push(error))) ?? (await addSample()));
  if (failures.length) report(byId('image-status'), failures[0]);
  byId('tool').inert = false;
  report(
    status,
    stepCount()
      ? `Your work is back, after ${plural(stepCount(), 'step')}.`
      : `${project.model.file.name} is ready. Paint a few strokes of each class, and train.`,
  );
  if (query.has('sizes') && !modelStatus.matches('.error')) runBenchmark(query.get('sizes') ?? '');
}

/** @param {File[]} files a model, and any external data */
function chooseModel(files) {
  try {
    changeModel({ ...findModel(files), settings: USUAL_SETTINGS, url: undefined });
  } catch (error) {
    report(modelStatus, error);
  }
}

onChoice(byId('model-file', HTMLInputElement), chooseModel);
onDrop((files) => (files.some(isModel) ? chooseModel(files) : openImages(files)));
byId('reset').onclick = () => changeModel({});
activation.onchange = range.onchange = () =>
  changeModel({
    settings: /** @type {ModelChoice['settings']} */ ({ activation: activation.value, range: range.value }),
  });
byId('new-project').onclick = async () => {
  if (!confirm('Forget the images, labels and training that this browser has kept?')) return;
  pause();
  await inTurn(status, () => forget(''));
  location.reload();
};
onChange(['model'], showModel);
inTurn(status, start);
