// Keeps as many sessions of an image model busy as the slider asks for.
import { env, InferenceSession, memoryUsage, Tensor } from 'dunlin';
import { asError, byId, element, explain, formatBytes, formatTime, onChoice, plural, report } from '../page.js';

/** @typedef {{ name: string, source: string | Blob }} Model */

const DIGITS = { name: 'Digits', source: '../demo/mnist.onnx' };
const CLIP = {
  name: 'CLIP',
  source: 'https://huggingface.co/Xenova/clip-vit-base-patch32/resolve/main/onnx/vision_model.onnx',
};
/** For the sizes that a model leaves free. */
const USUAL_SHAPE = [1, 3, 224, 224];

const slider = byId('count', HTMLInputElement);
const proxy = byId('proxy', HTMLInputElement);
const progress = byId('progress', HTMLProgressElement);
const [status, modelStatus] = [byId('status'), byId('model-status')];

/** @type {Model} The one that the open sessions run. */
let model = DIGITS;
/** @type {{ session: InferenceSession, feeds: Record<string, Tensor>, light: HTMLElement, images: number }[]} */
const open = [];
let loading = new AbortController();
let changes = Promise.resolve();
let images = 0;

/** @param {InferenceSession} session */
function noiseFor({ inputMetadata: [input, ...others] }) {
  if (others.length || input?.type !== 'float32' || input.shape.length !== 4) {
    throw new Error('this page needs one float32 input of shape [batch, channels, height, width]');
  }
  const dims = input.shape.map((size, axis) => (typeof size === 'number' ? size : USUAL_SHAPE[axis]));
  const pixels = new Float32Array(dims.reduce((a, b) => a * b)).map(Math.random);
  return { [input.name]: new Tensor(pixels, dims) };
}

/** @param {(typeof open)[number]} entry */
async function keepBusy(entry) {
  try {
    while (open.includes(entry)) {
      await entry.session.run(entry.feeds);
      images++;
      entry.images++;
      // On the page's own thread a run never waits, so the page must be given a turn.
      if (!env.wasm.proxy) await new Promise((resume) => setTimeout(resume));
    }
  } catch (error) {
    if (open.includes(entry)) report(status, error);
  }
}

/**
 * A model that is new to the page runs once here, which shows that it suits.
 * @param {Model} wanted
 * @param {AbortSignal} signal
 */
async function openSession(wanted, signal) {
  const session = await InferenceSession.create(wanted.source, { cache: true, signal, onProgress: showProgress });
  try {
    const feeds = noiseFor(session);
    if (wanted !== model) await session.run(feeds);
    return { session, feeds, light: element('li', {}, '0'), images: 0 };
  } catch (error) {
    await session.release();
    throw error;
  }
}

/** @param {{ loaded: number, total?: number }} progress */
function showProgress({ loaded, total }) {
  if (total) progress.value = loaded / total;
  else progress.removeAttribute('value');
  byId('loading').hidden = loaded === total;
  report(status, `Loading: ${formatBytes(loaded)}${total ? ` of ${formatBytes(total)}` : ''}`);
}

/** @param {number} count */
async function shrinkTo(count) {
  await Promise.all(open.splice(count).map(({ session }) => session.release()));
}

/**
 * Opens or closes sessions until there are as many as the slider says.
 * @param {AbortSignal} signal
 */
async function resize(signal) {
  await shrinkTo(slider.valueAsNumber);
  while (open.length < slider.valueAsNumber) open.push(await openSession(model, signal));
}

/**
 * The present model runs on unless the new one is good.
 * @param {Model} wanted
 * @param {AbortSignal} signal
 */
async function switchTo(wanted, signal) {
  report(modelStatus, '');
  try {
    const first = await openSession(wanted, signal);
    await shrinkTo(0);
    model = wanted;
    open.push(first);
  } catch (error) {
    if (!signal.aborted) report(modelStatus, new Error(`${wanted.name} was not opened: ${explain(asError(error))}`));
  }
}

function showSessions() {
  const advice = crossOriginIsolated ? '' : ' Sessions take turns, since this page is not cross-origin isolated.';
  report(status, `${plural(open.length, 'session')} on ${plural(env.wasm.numThreads ?? 1, 'thread')}.${advice}`);
  byId('running').textContent = `${open.length ? model.name : 'Nothing'} is running`;
  byId('open').textContent = String(open.length);
  byId('lights').replaceChildren(...open.map(({ light }) => light));
  byId('loading').hidden = true;
}

/**
 * Changes are made one at a time, and each ends with as many busy sessions as the slider says.
 * @param {(signal: AbortSignal) => Promise<void>} [change]
 */
function update(change) {
  if (loading.signal.aborted) loading = new AbortController();
  const { signal } = loading;
  changes = changes.then(async () => {
    const busy = new Set(open);
    env.wasm.proxy = proxy.checked;
    await change?.(signal);
    const failure = await resize(signal).catch(asError);
    showSessions();
    if (failure && !signal.aborted) report(status, failure);
    open.filter((entry) => !busy.has(entry)).forEach(keepBusy);
  });
}

/** @param {Model} wanted */
function choose(wanted) {
  loading.abort();
  update((signal) => switchTo(wanted, signal));
}

/** A script turns the spinner, since a CSS animation would go on while the page is stuck. */
function watch() {
  let [since, lastFrame, longestFrame] = [performance.now(), performance.now(), 0];
  requestAnimationFrame(function frame(now) {
    requestAnimationFrame(frame);
    byId('spinner').style.rotate = `${now / 1000}turn`;
    longestFrame = Math.max(longestFrame, now - lastFrame);
    lastFrame = now;
    if (now - since < 1000) return;
    const rate = (1000 * images) / (now - since);
    byId('rate').textContent = rate.toFixed(rate < 100 ? 1 : 0);
    byId('frame').textContent = formatTime(longestFrame);
    for (const entry of open) entry.light.textContent = String(entry.images);
    memoryUsage().then(({ cpuBytes }) => report(byId('memory'), formatBytes(cpuBytes)));
    [since, longestFrame, images] = [now, 0, 0];
  });
}

env.wasm.numThreads = navigator.hardwareConcurrency;
byId('digits').onclick = () => choose(DIGITS);
byId('clip').onclick = () => choose(CLIP);
onChoice(byId('file', HTMLInputElement), ([file]) => choose({ name: file.name, source: file }));
byId('cancel').onclick = () => loading.abort();
proxy.onchange = () => update(() => shrinkTo(0));
slider.oninput = () => update();
const named = new URLSearchParams(location.search).get('model');
choose(named ? { name: named, source: named } : DIGITS);
watch();
