// Loads the model that the visitor drops, and times it on random inputs.
import { env, InferenceSession, Tensor } from 'dunlin';
import { byId, element, formatTime, plural, report } from '../page.js';

const TIMING_MS = 1000;
const MAX_RUNS = 200;

const form = byId('model', HTMLFormElement);
const picker = byId('files', HTMLInputElement);
const status = byId('drop-status');

/** @type {InferenceSession | undefined} */
let session;
let queue = Promise.resolve();

/**
 * Does one thing at a time, so that a new model never replaces one that is being timed.
 * @param {() => Promise<void>} task
 */
function enqueue(task) {
  queue = queue.then(task).catch((error) => report(status, error));
}

/** Lets the page draw. */
const pause = () => new Promise((resume) => setTimeout(resume));

/** @param {(Node | string)[]} cells */
const row = (...cells) => element('tr', {}, ...cells.map((cell) => element('td', {}, cell)));

/**
 * A first guess at a free size, from its name.
 * @param {number | string} size
 * @param {number} axis
 */
function guessSize(size, axis) {
  if (typeof size === 'number') return size;
  if (axis === 0 || /batch/i.test(size)) return 1;
  if (/channel/i.test(size)) return 3;
  return /height|width/i.test(size) ? 224 : 32;
}

/**
 * Floats are random. Integers are 1, which serves as a token, a mask and an index.
 * @param {Tensor.Type} type
 * @param {number[]} dims
 */
function madeUpTensor(type, dims) {
  const length = dims.reduce((count, size) => count * size, 1);
  if (type === 'float16')
    return new Tensor(
      type,
      new Uint16Array(length).map(() => 0x3800 + Math.random() * 0x400),
      dims,
    );
  const value = type.startsWith('float') ? Math.random : () => (type === 'bool' ? 0 : 1);
  return new Tensor(type, Array.from({ length }, value), dims);
}

/** @param {InferenceSession} model */
function readFeeds(model) {
  const fields = byId('inputs').querySelectorAll('input');
  const feeds = model.inputMetadata.map(({ name, type }, index) => {
    const dims = (fields[index].value.match(/\d+/g) ?? []).map(Number);
    return [name, madeUpTensor(type, dims)];
  });
  return Object.fromEntries(feeds);
}

async function time() {
  if (!session) return;
  report(status, 'Running…');
  for (const id of ['first-time', 'median-time']) byId(id).textContent = '–';
  const feeds = readFeeds(session);
  const times = [];
  let outputs;
  const deadline = performance.now() + TIMING_MS;
  do {
    await pause();
    const start = performance.now();
    outputs = await session.run(feeds);
    times.push(performance.now() - start);
  } while (times.length < 4 || (times.length <= MAX_RUNS && performance.now() < deadline));

  const [first, ...warm] = times;
  byId('first-time').textContent = formatTime(first);
  byId('median-time').textContent = formatTime(warm.sort((a, b) => a - b)[warm.length >> 1]);
  const rows = Object.entries(outputs).map(([name, { type, dims }]) => row(name, type, dims.join(', ')));
  byId('outputs').replaceChildren(...rows);
  report(status, `${plural(warm.length, 'run')} on random inputs, with ${plural(env.wasm.numThreads ?? 1, 'thread')}.`);
}

/** @param {File[]} files a model and its external data */
async function load(files) {
  if (files.length === 0) return;
  const file = files.find(({ name }) => name.endsWith('.onnx')) ?? files[0];
  form.hidden = true;
  report(status, `Loading ${file.name}…`);
  await session?.release();
  session = undefined;

  const externalData = files.map((data) => ({ path: data.name, data }));
  const start = performance.now();
  session = await InferenceSession.create(file, { externalData });
  byId('load-time').textContent = formatTime(performance.now() - start);
  byId('model-name').textContent = `${file.name} (${(file.size / 1e6).toFixed(2)} MB)`;
  const rows = session.inputMetadata.map(({ name, type, shape }) => {
    const value = shape.map(guessSize).join(', ');
    const field = element('input', { value, title: shape.join(', '), ariaLabel: `Shape of ${name}` });
    return row(name, type, field);
  });
  byId('inputs').replaceChildren(...rows);
  byId('outputs').replaceChildren();
  form.hidden = false;
  await time();
}

/** @param {FileList | null | undefined} list */
function accept(list) {
  const files = Array.from(list ?? []);
  picker.value = '';
  enqueue(() => load(files));
}

picker.onchange = () => accept(picker.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  accept(event.dataTransfer?.files);
};
form.onsubmit = (event) => {
  event.preventDefault();
  enqueue(time);
};
