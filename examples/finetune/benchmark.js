// The table of a training step's times. It has a worker of its own, so the page's trainer is not counted in its memory.
import { asError, byId, element, explain, formatBytes, formatCount, formatTime, report } from '../page.js';
import { startWorker } from '../workers.js';
import { project } from './project.js';
import { pause } from './training.js';

const MOST_SIZE = 2048;

/** @typedef {typeof import('./worker/benchmark.js').functions} Functions */
/** @typedef {Awaited<ReturnType<Functions['measure']>> | { asked: number, error: string }} Result */

const [status, button, sizes] = [byId('benchmark-status'), byId('benchmark'), byId('sizes', HTMLInputElement)];
/** @type {AbortController | undefined} */
let running;

function readSizes() {
  const words = sizes.value.split(/[\s,;]+/).filter(Boolean);
  const isSound =
    words.length && words.every((word) => /^\d+$/.test(word) && Number(word) > 0 && Number(word) <= MOST_SIZE);
  if (!isSound)
    throw new Error(`The sizes must be whole numbers from 1 to ${formatCount(MOST_SIZE)}, such as 300, 556.`);
  return words.map(Number);
}

/** @param {Result} result */
function rowOf(result) {
  if ('error' in result) {
    return element(
      'tr',
      {},
      element('td', {}, String(result.asked)),
      element('td', { colSpan: 5, className: 'status error' }, result.error),
    );
  }
  const { asked, size, medianMs, leastMs, peakBytes, largestDifference, differingSigns } = result;
  const figures = [
    formatTime(medianMs),
    formatTime(leastMs),
    formatBytes(peakBytes),
    largestDifference.toExponential(1),
    differingSigns,
  ];
  const texts = [size === asked ? size : `${size} (for ${asked})`, ...figures];
  return element('tr', {}, ...texts.map((text) => element('td', {}, String(text))));
}

/** @param {AbortSignal} signal */
async function measureAll(signal) {
  byId('results').hidden = true;
  const [wanted, { file, externalData, backend }, results] = [readSizes(), project.model, /** @type {Result[]} */ ([])];
  pause();
  /** @type {import('comlink').Remote<Functions>} */
  const worker = await startWorker(new URL('worker/benchmark.js', import.meta.url), signal);
  for (const asked of wanted) {
    report(status, `Timing size ${asked}…`);
    results.push(
      await worker
        .measure({ file, externalData }, backend, asked)
        .catch((error) => ({ asked, error: explain(asError(error)) })),
    );
    byId('rows').replaceChildren(...results.map(rowOf));
    byId('json').textContent = JSON.stringify({ model: file.name, results }, null, 2);
    byId('results').hidden = false;
  }
  report(status, `Done, on ${backend}. The last two columns compare the logits with onnxruntime-web's.`);
}

function stop() {
  running?.abort();
  running = undefined;
  button.textContent = 'Run';
}

/** @param {string} [wanted] sizes, in place of those in the field */
export function runBenchmark(wanted = sizes.value) {
  sizes.value = wanted;
  byId('benchmark-panel', HTMLDetailsElement).open = true;
  running = new AbortController();
  button.textContent = 'Stop';
  measureAll(running.signal)
    .catch((error) => report(status, error))
    .then(stop);
}

button.onclick = () => {
  if (!running) return runBenchmark();
  stop();
  report(status, 'Stopped.');
};
