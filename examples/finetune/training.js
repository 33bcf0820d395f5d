// Takes training steps, and between them keeps the mask up to date.
import { byId, formatBytes, formatCount, formatTime, plural, report } from '../page.js';
import { comlink } from '../workers.js';
import { showAreas } from './classes.js';
import { drawCurve } from './curve.js';
import { drawMask } from './easel.js';
import { engine, inTurn, onChange, project } from './project.js';
import { keep } from './storage.js';

/** Between predictions, training gets this many times as long as the last one took. */
const TRAINING_SHARE = 3;
/** Train cancels a prediction that is under way, and the next comes after this. */
const HEAD_START_MS = 3000;
const KEEP_EVERY_MS = 5000;

/** @typedef {{ saved: import('./worker/unlearning.js').Round, losses: number[] }} KeptTraining */

const [status, button] = [byId('status'), byId('train')];
const [rate, unlearns] = [byId('rate', HTMLInputElement), byId('unlearn', HTMLInputElement)];
const progress = byId('progress', HTMLProgressElement);

/** @type {number[]} One for each step that the present weights have had. */
let losses = [];
let [isTraining, isWorking] = [false, false];
const mask = { isStale: false, isPredicting: false, dueAt: 0 };
const kept = { isStale: false, dueAt: 0 };

export const stepCount = () => losses.length;

/** @param {{ milliseconds: number, peakBytes: number }} [step] */
function showFigures(step) {
  byId('steps').textContent = formatCount(losses.length);
  byId('loss').textContent = losses.at(-1)?.toFixed(3) ?? '–';
  byId('step-time').textContent = step ? formatTime(step.milliseconds) : '–';
  byId('memory').textContent = step ? formatBytes(step.peakBytes) : '–';
  drawCurve(/** @type {Element} */ (document.querySelector('#curve')), losses);
}

async function step() {
  if (!(rate.valueAsNumber > 0)) throw new Error('The learning rate must be a number above 0.');
  const result = await engine.step({ learningRate: rate.valueAsNumber, unlearns: unlearns.checked });
  losses.splice(result.steps - 1, Infinity, result.loss);
  if (result.wentBack)
    report(
      status,
      `Went back to step ${formatCount(result.steps - 1)}, from before the labels that are gone. Training on.`,
    );
  mask.isStale = kept.isStale = true;
  showFigures(result);
}

export async function keepTraining() {
  Object.assign(kept, { isStale: false, dueAt: performance.now() + KEEP_EVERY_MS });
  await keep({ training: { saved: await engine.saveTraining(), losses } });
}

/** @param {KeptTraining} training */
export async function restoreTraining(training) {
  await engine.restoreTraining(training.saved);
  losses = training.losses;
  showFigures();
}

/**
 * Masks of the picture on show, with a bar for their progress. There are none if it is cancelled.
 * @param {number[]} slices
 */
export function predict(slices) {
  progress.value = 0;
  progress.hidden = false;
  const onProgress = comlink.proxy((/** @type {number} */ share) => {
    progress.value = share;
  });
  return engine.predict(project.shown.id, slices, onProgress).finally(() => Object.assign(progress, { hidden: true }));
}

async function refreshMask() {
  const start = performance.now();
  Object.assign(mask, { isStale: false, isPredicting: true });
  const masks = await predict([project.shown.slice]).finally(() => Object.assign(mask, { isPredicting: false }));
  if (mask.isStale) return;
  mask.dueAt = performance.now() + (masks ? TRAINING_SHARE * (performance.now() - start) : HEAD_START_MS);
  mask.isStale = !masks;
  if (!masks) return;
  drawMask(masks[0]);
  showAreas(masks[0]);
}

function nextTask() {
  /** @param {{ isStale: boolean, dueAt: number }} copy */
  const isDue = ({ isStale, dueAt }) => isStale && (!isTraining || performance.now() >= dueAt);
  if (isDue(kept)) return keepTraining;
  if (isDue(mask)) return refreshMask;
  return isTraining ? step : undefined;
}

/** @param {unknown} error */
function fail(error) {
  setTraining(false);
  throw error;
}

/** Each task takes a turn of its own, so that the visitor's actions come between them. */
async function work() {
  if (isWorking) return;
  isWorking = true;
  byId('stage').ariaBusy = 'true';
  while (nextTask()) await inTurn(status, async () => nextTask()?.().catch(fail));
  byId('stage').ariaBusy = 'false';
  isWorking = false;
}

/** @param {boolean} on */
function setTraining(on) {
  isTraining = on;
  button.textContent = on ? 'Pause' : 'Train';
}

export function pause() {
  if (!isTraining) return;
  setTraining(false);
  inTurn(status, async () => report(status, `Paused after ${plural(losses.length, 'step')}.`));
}

/** A mask of another picture, contrast or model must not stay on show. */
function outdateMask() {
  if (!project.shown) return;
  if (mask.isPredicting) engine.cancelPrediction();
  Object.assign(mask, { isStale: true, dueAt: 0 });
  drawMask();
  showAreas();
  work();
}

button.onclick = () => {
  if (isTraining) return pause();
  setTraining(true);
  if (mask.isPredicting) engine.cancelPrediction();
  const { backend } = project.model;
  const delay = backend === 'webgpu' ? ' The first step compiles its shaders.' : '';
  report(status, `Training on ${backend}.${delay} You can go on painting.`);
  work();
};
onChange(['model'], () => {
  losses = [];
  kept.isStale = false;
  showFigures();
});
onChange(['labels'], () => status.matches('.error') && report(status, ''));
onChange(['shown', 'view', 'model'], outdateMask);
showFigures();
