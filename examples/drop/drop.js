// Loads the model that the visitor drops, times it on each back end, and charts where the time goes.
import { InferenceSession, listBackends } from 'dunlin';
import { byId, element, formatTime, report } from '../page.js';
import { guessSize, madeUpTensor } from './inputs.js';

const TIMING_MS = 500;
const MAX_RUNS = 100;
const BARS_SHOWN = 7;
/** Plain JavaScript is many times slower, so past this it waits to be asked, as a software renderer always does. */
const QUICK_RUN_MS = 20;

const form = byId('model', HTMLFormElement);
const picker = byId('files', HTMLInputElement);
const status = byId('status');

/** @type {{ file: File, externalData: { path: string, data: File }[], inputs: InferenceSession['inputMetadata'] }} */
let model;
let queue = Promise.resolve();

/**
 * Does one thing at a time, so that a new model never replaces one that is being timed.
 * @param {() => Promise<unknown>} task
 */
function enqueue(task) {
  queue = queue.then(task).then(
    () => report(status, 'Done. The inputs are random, in shapes that you can edit.'),
    (error) => report(status, error),
  );
}

/** Lets the page draw. */
const pause = () => new Promise((resume) => setTimeout(resume));

/** @param {(Node | string)[]} contents */
const cells = (...contents) => contents.map((content) => element('td', {}, content));

/** @type {(id: string, rows: (Node | string)[][]) => void} */
const fill = (id, rows) => byId(id).replaceChildren(...rows.map((row) => element('tr', {}, ...cells(...row))));

/** @param {string} backend */
const open = (backend) =>
  InferenceSession.create(model.file, { externalData: model.externalData, executionProviders: [backend] });

function readFeeds() {
  const fields = byId('inputs').querySelectorAll('input');
  const feeds = model.inputs.map(({ name, type }, index) => {
    const dims = (fields[index].value.match(/\d+/g) ?? []).map(Number);
    return [name, madeUpTensor(type, dims)];
  });
  return Object.fromEntries(feeds);
}

/**
 * @param {string} backend
 * @param {import('dunlin').Profile} profile
 */
function chart(backend, { kernels }) {
  /** @type {Map<string, number>} */
  const times = new Map();
  for (const { kind, nodes, milliseconds } of kernels) {
    const name = [...new Set(nodes.map(({ operator }) => operator))].join(' + ') || kind;
    times.set(name, (times.get(name) ?? 0) + milliseconds);
  }
  /** @param {[string, number][]} entries */
  const sum = (entries) => entries.reduce((total, [, time]) => total + time, 0);
  const groups = [...times].sort((a, b) => b[1] - a[1]);
  if (groups.length > BARS_SHOWN) groups.push(['All the rest', sum(groups.splice(BARS_SHOWN - 1))]);
  const bars = groups.map(([name, time]) => {
    const share = `${((100 * time) / (sum(groups) || 1)).toFixed(0)}%`;
    const bar = element('li', {}, element('span', {}, name), element('b', {}, share));
    bar.style.setProperty('--share', share);
    return bar;
  });
  byId('chart-title').textContent = `Where the time goes on ${backend}`;
  byId('chart').replaceChildren(...(bars.length ? bars : ['No kernel was timed: this GPU may have no clock.']));
}

/**
 * The first run's time and the median of the rest, with a profile of some more.
 * @param {InferenceSession} session
 */
async function measure(session) {
  const feeds = readFeeds();
  const times = [];
  let outputs;
  const deadline = performance.now() + TIMING_MS;
  do {
    await pause();
    const start = performance.now();
    outputs = await session.run(feeds);
    times.push(performance.now() - start);
  } while (times.length < 2 || (times.length <= MAX_RUNS && performance.now() < deadline));
  fill(
    'outputs',
    Object.entries(outputs).map(([name, { type, dims }]) => [name, type, dims.join(', ')]),
  );

  const [first, ...warm] = times;
  session.startProfiling();
  for (let i = 0; i < warm.length / 4; i++) await session.run(feeds);
  return { first, median: warm.sort((a, b) => a - b)[warm.length >> 1], profile: session.endProfiling() };
}

/**
 * Fills a back end's row. Gives its median, and a way to show its chart.
 * @param {HTMLTableRowElement} row
 * @param {string} backend
 */
async function time(row, backend) {
  report(status, `Running on ${backend}…`);
  const session = await open(backend);
  const { first, median, profile } = await measure(session).finally(() => session.release());
  const show = () => chart(backend, profile);
  const button = element('button', { type: 'button', ariaLabel: `Chart ${backend}`, onclick: show }, 'Chart');
  row.replaceChildren(row.cells[0], ...cells(formatTime(first), formatTime(median), button));
  return { median, show };
}

/** WebAssembly goes first, since its time tells what the slow ones would take. */
async function timeAll() {
  const backends = (await listBackends()).sort((a, b) => Number(b.name === 'wasm') - Number(a.name === 'wasm'));
  byId('backends').replaceChildren();
  byId('chart').replaceChildren();
  byId('results').hidden = false;
  let best = Infinity;
  for (const { name, available, reason } of backends) {
    const note = reason ? element('small', { title: reason }, available ? ' (passed over)' : ' (missing)') : '';
    const row = element('tr', {}, element('td', {}, name, note), ...cells('–', '–', ''));
    byId('backends').append(row);
    if (!available) continue;
    if (reason || (name === 'js' && best > QUICK_RUN_MS && best < Infinity)) {
      const onclick = () => enqueue(async () => (await time(row, name)).show());
      row.cells[3].append(element('button', { type: 'button', onclick }, 'Time it'));
      continue;
    }
    const { median, show } = await time(row, name);
    if (median < best) show();
    best = Math.min(best, median);
  }
}

/** @param {File[]} files a model and its external data */
async function load(files) {
  const file = files.find(({ name }) => name.endsWith('.onnx')) ?? files[0];
  form.hidden = byId('results').hidden = true;
  report(status, `Loading ${file.name}…`);
  model = { file, externalData: files.map((data) => ({ path: data.name, data })), inputs: [] };
  const session = await open('auto');
  model.inputs = session.inputMetadata;
  await session.release();

  const bytes = files.reduce((total, { size }) => total + size, 0);
  byId('model-name').textContent = `${file.name} (${(bytes / 1e6).toFixed(2)} MB)`;
  const rows = model.inputs.map(({ name, type, shape }) => {
    const value = shape.map(guessSize).join(', ');
    const field = element('input', { value, title: shape.join(', '), ariaLabel: `Shape of ${name}` });
    return [name, type, field];
  });
  fill('inputs', rows);
  fill(
    'outputs',
    session.outputMetadata.map(({ name, type, shape }) => [name, type, shape.join(', ')]),
  );
  form.hidden = false;
  await timeAll();
}

/** @param {FileList | null | undefined} list */
function accept(list) {
  const files = Array.from(list ?? []);
  picker.value = '';
  if (files.length) enqueue(() => load(files));
}

picker.onchange = () => accept(picker.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  accept(event.dataTransfer?.files);
};
form.onsubmit = (event) => {
  event.preventDefault();
  enqueue(timeAll);
};
byId('sample').onclick = () =>
  enqueue(async () => load([new File([await (await fetch('../demo/mnist.onnx')).blob()], 'mnist.onnx')]));
