// Keeps as many sessions of an image model busy as the slider asks for.
import { env, InferenceSession, memoryUsage, Tensor } from 'dunlin';
import { byId, element, formatTime, plural, report } from '../page.js';

const DIGITS = '../demo/mnist.onnx';
const CLIP = 'https://huggingface.co/Xenova/clip-vit-base-patch32/resolve/main/onnx/vision_model.onnx';
/** For the sizes that a model leaves free. */
const USUAL_SHAPE = [1, 3, 224, 224];

const slider = byId('count', HTMLInputElement);
const proxy = byId('proxy', HTMLInputElement);
const file = byId('file', HTMLInputElement);
const progress = byId('progress', HTMLProgressElement);
const status = byId('status');

/** @type {string | Blob} */
let model = new URLSearchParams(location.search).get('model') ?? DIGITS;
/** @type {{ session: InferenceSession, light: HTMLElement, images: number }[]} */
const open = [];
let loading = new AbortController();
let changes = Promise.resolve();
let images = 0;

/** @param {number} bytes */
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;

/** @param {InferenceSession} session */
function noiseFor({ inputMetadata: [input, ...others] }) {
  if (others.length || input?.type !== 'float32' || input.shape.length !== 4) {
    throw new Error('This page needs a model with one float32 input of shape [batch, channels, height, width].');
  }
  const dims = input.shape.map((size, axis) => (typeof size === 'number' ? size : USUAL_SHAPE[axis]));
  const pixels = new Float32Array(dims.reduce((a, b) => a * b)).map(Math.random);
  return { [input.name]: new Tensor(pixels, dims) };
}

/** @param {(typeof open)[number]} entry */
async function keepBusy(entry) {
  try {
    const feeds = noiseFor(entry.session);
    while (open.includes(entry)) {
      await entry.session.run(feeds);
      images++;
      entry.images++;
      // On the page's own thread a run never waits, so the page must be given a turn.
      if (!env.wasm.proxy) await new Promise((resume) => setTimeout(resume));
    }
  } catch (error) {
    if (open.includes(entry)) report(status, error);
  }
}

/** @param {AbortSignal} signal */
async function addSession(signal) {
  const session = await InferenceSession.create(model, {
    cache: true,
    signal,
    onProgress({ loaded, total }) {
      if (total) progress.value = loaded / total;
      else progress.removeAttribute('value');
      report(status, `Loading: ${megabytes(loaded)}${total ? ` of ${megabytes(total)}` : ''}`);
    },
  });
  const entry = { session, light: element('li', {}, '0'), images: 0 };
  open.push(entry);
  byId('lights').append(entry.light);
  byId('open').textContent = String(open.length);
  return entry;
}

/** @param {number} count */
async function shrinkTo(count) {
  const closing = open.splice(count);
  for (const { light } of closing) light.remove();
  byId('open').textContent = String(open.length);
  await Promise.all(closing.map(({ session }) => session.release()));
}

/** Changes are made one at a time. With `reopens`, the sessions are made anew. */
function update(reopens = false) {
  if (reopens) loading.abort();
  if (loading.signal.aborted) loading = new AbortController();
  const { signal } = loading;
  changes = changes.then(async () => {
    byId('cancel').hidden = false;
    try {
      await shrinkTo(reopens ? 0 : slider.valueAsNumber);
      env.wasm.proxy = proxy.checked;
      const added = [];
      while (open.length < slider.valueAsNumber) added.push(await addSession(signal));
      const advice = crossOriginIsolated ? '' : ' Sessions take turns, since this page is not cross-origin isolated.';
      report(status, `${plural(open.length, 'session')} on ${plural(env.wasm.numThreads ?? 1, 'thread')}.${advice}`);
      added.forEach(keepBusy);
    } catch (error) {
      await shrinkTo(0);
      progress.value = 0;
      report(status, error);
    }
    byId('cancel').hidden = true;
  });
}

/** @param {string | Blob | undefined} source */
function choose(source) {
  model = source ?? model;
  update(true);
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
    memoryUsage().then(({ cpuBytes }) => report(byId('memory'), megabytes(cpuBytes)));
    [since, longestFrame, images] = [now, 0, 0];
  });
}

env.wasm.numThreads = navigator.hardwareConcurrency;
byId('digits').onclick = () => choose(DIGITS);
byId('clip').onclick = () => choose(CLIP);
file.onchange = () => choose(file.files?.[0]);
byId('cancel').onclick = () => loading.abort();
proxy.onchange = () => update(true);
slider.oninput = () => update();
update();
watch();
