// Runs a model on each frame of a camera or a video. A frame that comes while the last is in the model is skipped.
import { env } from 'dunlin';
import { asError, byId, element, formatTime, onChoice, onDrop, report } from '../page.js';
import { LiveModel } from './model.js';

const BUILT_IN = 'filters.onnx';
/** The figures are over the frames of this long. */
const RECENT_MS = 1000;

/** @type {Record<string, string>} */
const REFUSALS = {
  NotAllowedError: 'this page is not allowed to use the camera',
  NotFoundError: 'there is no camera',
  NotReadableError: 'another program is using the camera',
  NotSupportedError: 'it is not a video that this browser can play',
};

const video = byId('video', HTMLVideoElement);
/** @param {string} id */
const select = (id) => byId(id, HTMLSelectElement);

/** @type {{ model: LiveModel, file: File | string } | undefined} */
let running;
/** @type {{ end: number, time: number }[]} */
let recent = [];
/** Frames and changes of model take turns. */
let queue = Promise.resolve();
let isFrameWaiting = false;
/** Set when the model fails with the present settings, until they change. */
let hasFailed = false;

/** @param {() => Promise<void>} work */
function inTurn(work) {
  queue = queue.then(work).catch((error) => report(byId('model-status'), asError(error)));
}

/** @param {number} start */
function showFigures(start) {
  const end = performance.now();
  recent = [
    ...recent.filter((frame, i) => end - frame.end < RECENT_MS || i === recent.length - 1),
    { end, time: end - start },
  ];
  if (recent.length > 1) byId('rate').textContent = ((1000 * (recent.length - 1)) / (end - recent[0].end)).toFixed(1);
  byId('time').textContent = formatTime(recent.reduce((sum, { time }) => sum + time, 0) / recent.length);
}

/** A canvas keeps the kind of its first context, so each back end needs a new one. */
function clearAnswer() {
  byId('overlay').replaceWith(byId('overlay').cloneNode());
  byId('rate').textContent = byId('time').textContent = '–';
  recent = [];
}

const settings = () =>
  /** @type {import('./model.js').Settings} */ ({
    output: select('output').value,
    as: select('as').value,
    opacity: byId('opacity', HTMLInputElement).valueAsNumber,
    width: Number(select('width').value),
    pixels: select('pixels').value,
  });

async function answerFrame() {
  isFrameWaiting = false;
  if (!running || hasFailed || video.readyState < video.HAVE_CURRENT_DATA) return;
  const start = performance.now();
  await running.model.answer(video, byId('overlay', HTMLCanvasElement), settings()).catch((error) => {
    hasFailed = true;
    clearAnswer();
    throw error;
  });
  if (!video.hidden) showFigures(start);
}

function onFrame() {
  video.requestVideoFrameCallback(onFrame);
  if (!isFrameWaiting) inTurn(answerFrame);
  isFrameWaiting = true;
}

function tryAgain() {
  hasFailed = false;
  report(byId('model-status'), '');
}

function guessLook() {
  if (running) select('as').value = running.model.lookOf(select('output').value);
}

/** @param {LiveModel} model */
function listOutputs({ session, form }) {
  select('output').replaceChildren(...session.outputNames.map((name) => element('option', { value: name }, name)));
  select('width').disabled = Boolean(form.width || form.height);
  guessLook();
}

/**
 * The model that is running stays if the new one cannot be opened.
 * @param {File | string} file
 */
async function useModel(file) {
  report(byId('model-status'), 'Loading…');
  const [model, earlier] = [await LiveModel.open(file, select('provider').value), running];
  running = { model, file };
  if (file !== earlier?.file) listOutputs(model);
  byId('model-name').textContent = typeof file === 'string' ? 'A few fixed filters, built in.' : file.name;
  byId('built-in').hidden = file === BUILT_IN;
  byId('backend').textContent = model.session.backend;
  clearAnswer();
  tryAgain();
  await earlier?.model.session.release();
}

function stop() {
  if (video.srcObject instanceof MediaStream) for (const track of video.srcObject.getTracks()) track.stop();
  URL.revokeObjectURL(video.src);
  video.removeAttribute('src');
  video.srcObject = null;
  video.hidden = byId('stop', HTMLButtonElement).disabled = true;
  clearAnswer();
}

/** @param {() => Promise<MediaStream | File>} find */
async function play(find) {
  report(byId('source-status'), '');
  try {
    const source = await find();
    stop();
    Object.assign(video, source instanceof File ? { src: URL.createObjectURL(source) } : { srcObject: source });
    await video.play();
    if (!video.videoWidth) throw new Error('it has sound, but no pictures');
    video.hidden = byId('stop', HTMLButtonElement).disabled = false;
    byId('stage').style.setProperty('--shape', `${video.videoWidth} / ${video.videoHeight}`);
  } catch (thrown) {
    const { name, message } = asError(thrown);
    // Another source has been chosen meanwhile.
    if (name === 'AbortError') return;
    stop();
    report(byId('source-status'), new Error(REFUSALS[name] ?? message));
  }
}

async function findCamera() {
  if (!navigator.mediaDevices) throw new Error('a camera needs a page that is served over HTTPS');
  return navigator.mediaDevices.getUserMedia({ video: { width: 1280, height: 720 } });
}

env.wasm.proxy = true;
byId('camera').onclick = () => play(findCamera);
byId('stop').onclick = stop;
byId('built-in').onclick = () => inTurn(() => useModel(BUILT_IN));
onChoice(byId('video-file', HTMLInputElement), ([file]) => play(async () => file));
onChoice(byId('model-file', HTMLInputElement), ([file]) => inTurn(() => useModel(file)));
onDrop(([file]) => (/\.onnx$/i.test(file.name) ? inTurn(() => useModel(file)) : play(async () => file)));
select('provider').onchange = () => inTurn(() => useModel(running?.file ?? BUILT_IN));
select('output').onchange = guessLook;
byId('settings').onchange = tryAgain;
video.requestVideoFrameCallback(onFrame);
inTurn(() => useModel(BUILT_IN));
