// Loads the model that the visitor drops, times it on each back end, and charts where the time goes.
import {
  asError,
  byId,
  element,
  explain,
  findModel,
  formatBytes,
  formatTime,
  onChoice,
  onDrop,
  report,
} from '../page.js';
import { startWorker } from '../workers.js';
import { chart } from './chart.js';
import { guessSize, parseShape } from './shapes.js';

/** Plain JavaScript is many times slower, so past this it waits to be asked, as a software renderer always does. */
const QUICK_RUN_MS = 20;

/** @typedef {import('comlink').Remote<typeof import('./timing.js').functions>} Timer */
/** @typedef {import('dunlin').InferenceSession['inputMetadata']} Ports */

const form = byId('model', HTMLFormElement);
const [status, fileStatus, shapeStatus] = [byId('status'), byId('file-status'), byId('shape-status')];

/** @type {{ files: import('../page.js').ModelFiles, inputs: Ports }} */
let model;
/** @type {number[][]} The shapes that every row of the table of times is for. */
let timedShapes = [];
let job = new AbortController();

/** @param {(Node | string)[]} contents */
const cells = (...contents) => contents.map((content) => element('td', {}, content));

/** @type {(id: string, rows: (Node | string)[][]) => void} */
const fill = (id, rows) => byId(id).replaceChildren(...rows.map((row) => element('tr', {}, ...cells(...row))));

/** @param {readonly { name: string, type: string, shape: readonly (number | string)[] }[]} outputs */
const showOutputs = (outputs) =>
  fill(
    'outputs',
    outputs.map(({ name, type, shape }) => [name, type, shape.join(', ')]),
  );

function stop() {
  job.abort();
  byId('stop').hidden = true;
}

/**
 * Does a job in a new worker, in place of any that is under way.
 * @param {HTMLElement} line where its failure is shown
 * @param {(timer: Timer) => Promise<unknown>} work
 */
async function start(line, work) {
  stop();
  job = new AbortController();
  byId('stop').hidden = false;
  try {
    await work(await startWorker(new URL('timing.js', import.meta.url), job.signal));
  } catch (error) {
    report(line, error);
  }
  stop();
}

/** The shapes in the form. If one is no good, that is said, and there are none. */
function readShapes() {
  const fields = byId('inputs').querySelectorAll('input');
  report(shapeStatus, '');
  try {
    return model.inputs.map((input, index) => parseShape(fields[index].value, input));
  } catch (error) {
    stop();
    byId('results').hidden = true;
    report(shapeStatus, error);
  }
}

/**
 * Fills a back end's row, with its times or its error. Gives its median, and a way to show its chart.
 * @param {Timer} timer
 * @param {HTMLTableRowElement} row
 * @param {string} backend
 */
async function time(timer, row, backend) {
  report(status, `Running on ${backend}…`);
  const result = await timer.time(model.files, backend, timedShapes).catch(asError);
  if (result instanceof Error) {
    row.replaceChildren(row.cells[0], element('td', { colSpan: 3, className: 'status error' }, explain(result)));
    return undefined;
  }
  const show = () => chart(backend, result.kernels);
  const button = element('button', { type: 'button', ariaLabel: `Chart ${backend}`, onclick: show }, 'Chart');
  row.replaceChildren(row.cells[0], ...cells(formatTime(result.first), formatTime(result.median), button));
  showOutputs(result.outputs);
  return { median: result.median, show };
}

/**
 * Times one more back end. If the shapes have been edited, the whole table is made again.
 * @param {HTMLTableRowElement} row
 * @param {string} backend
 */
function timeOne(row, backend) {
  const shapes = readShapes();
  if (!shapes) return;
  start(status, async (timer) => {
    if (JSON.stringify(shapes) !== JSON.stringify(timedShapes)) return timeAll(timer, shapes, backend);
    (await time(timer, row, backend))?.show();
    report(status, 'Done.');
  });
}

/** @param {import('dunlin').BackendStatus} backend */
function addRow({ name, available, reason }) {
  const note = reason ? element('small', { title: reason }, available ? ' (passed over)' : ' (missing)') : '';
  const onclick = () => timeOne(row, name);
  const button = element('button', { type: 'button', ariaLabel: `Time ${name}`, onclick }, 'Time it');
  /** @type {HTMLTableRowElement} */
  const row = element('tr', {}, element('td', {}, name, note), ...cells('–', '–', available ? button : ''));
  return byId('backends').appendChild(row);
}

/** @param {number[][]} shapes */
function startTable(shapes) {
  timedShapes = shapes;
  const inputs = model.inputs.map(({ name }, index) => `${name} [${shapes[index].join(', ')}]`);
  byId('timed-shapes').textContent = inputs.length ? `With ${inputs.join(', ')}` : '';
  for (const id of ['backends', 'chart', 'chart-title', 'status']) byId(id).replaceChildren();
  byId('results').hidden = false;
}

/**
 * WebAssembly goes first, since its time tells what the slow ones would take.
 * @param {Timer} timer
 * @param {number[][]} shapes
 * @param {string} [asked] a back end to time even if it is slow
 */
async function timeAll(timer, shapes, asked) {
  startTable(shapes);
  const backends = (await timer.listBackends()).sort((a, b) => Number(b.name === 'wasm') - Number(a.name === 'wasm'));
  const rows = backends.map(addRow);
  let best = Infinity;
  for (const [index, { name, reason }] of backends.entries()) {
    const isSlow = reason || (name === 'js' && best > QUICK_RUN_MS && best < Infinity);
    const result = isSlow && name !== asked ? undefined : await time(timer, rows[index], name);
    if (result && result.median < best) result.show();
    best = Math.min(best, result?.median ?? Infinity);
  }
  report(status, best < Infinity ? 'Done.' : new Error('The model did not run with these shapes.'));
}

/** @param {Ports[number]} input */
function inputRow({ name, type, shape }) {
  const value = shape.map(guessSize).join(', ');
  return [name, type, element('input', { value, title: shape.join(', '), ariaLabel: `Shape of ${name}` })];
}

/** @param {File[] | Promise<File[]>} chosen a model and its external data */
function load(chosen) {
  form.hidden = byId('results').hidden = true;
  report(fileStatus, 'Loading…');
  start(fileStatus, async (timer) => {
    const files = findModel(await chosen);
    const { inputs, outputs, unused } = await timer.describe(files);
    model = { files, inputs };
    const used = [
      files.file,
      ...files.externalData.map(({ data }) => data).filter(({ name }) => !unused.includes(name)),
    ];
    byId('model-name').textContent =
      `${files.file.name} (${formatBytes(used.reduce((sum, { size }) => sum + size, 0))})`;
    report(fileStatus, unused.length ? `The model does not use ${unused.join(', ')}.` : '');
    fill('inputs', inputs.map(inputRow));
    showOutputs(outputs);
    form.hidden = false;
    const shapes = readShapes();
    if (shapes) await timeAll(timer, shapes);
  });
}

onChoice(byId('files', HTMLInputElement), load);
onDrop(load);
form.onsubmit = (event) => {
  event.preventDefault();
  const shapes = readShapes();
  if (shapes) start(status, (timer) => timeAll(timer, shapes));
};
byId('stop').onclick = () => {
  stop();
  report(status, 'Stopped.');
};
byId('sample').onclick = () =>
  load(fetch('../demo/mnist.onnx').then(async (response) => [new File([await response.blob()], 'mnist.onnx')]));
