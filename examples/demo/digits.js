// Reads a digit from the drawing pad with a small convolutional network.
import { InferenceSession, Tensor } from 'dunlin';
import { byId, element, formatTime, report } from '../page.js';

const SIDE = 28;
/** MNIST fits each digit into a box of this size, and centres it by its mass. */
const BOX = 20;

const pad = byId('pad', HTMLCanvasElement);
const pen = contextOf(pad);
const status = byId('digit-status');
const bars = Array.from({ length: 10 }, (_, digit) => element('li', {}, String(digit)));
byId('odds').append(...bars);

/** @param {HTMLCanvasElement} canvas */
function contextOf(canvas) {
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d', { willReadFrequently: true }));
}

/**
 * Each pixel's opacity, from 0 to 1.
 * @param {HTMLCanvasElement} canvas
 */
function inkOf(canvas) {
  const { data } = contextOf(canvas).getImageData(0, 0, canvas.width, canvas.height);
  return new Float32Array(data.length / 4).map((_, i) => data[4 * i + 3] / 255);
}

/** The pad as MNIST would frame it, or undefined if it is blank. */
function framedDigit() {
  let [left, top, right, bottom, mass, sumX, sumY] = [pad.width, pad.height, 0, 0, 0, 0, 0];
  inkOf(pad).forEach((ink, i) => {
    if (ink < 0.3) return;
    const [x, y] = [i % pad.width, Math.floor(i / pad.width)];
    [left, top, right, bottom] = [Math.min(left, x), Math.min(top, y), Math.max(right, x), Math.max(bottom, y)];
    [mass, sumX, sumY] = [mass + ink, sumX + ink * x, sumY + ink * y];
  });
  if (mass === 0) return undefined;

  const scale = BOX / (Math.max(right - left, bottom - top) + 1);
  const frame = element('canvas', { width: SIDE, height: SIDE });
  const context = Object.assign(contextOf(frame), { imageSmoothingQuality: 'high' });
  const [x, y] = [SIDE / 2 - (scale * sumX) / mass, SIDE / 2 - (scale * sumY) / mass];
  context.drawImage(pad, x, y, scale * pad.width, scale * pad.height);
  return inkOf(frame);
}

/** @param {number[]} logits none for a blank pad */
function showAnswer(logits) {
  const best = Math.max(...logits);
  const weights = logits.map((logit) => Math.exp(logit - best));
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  byId('answer').textContent = logits.length ? String(logits.indexOf(best)) : '–';
  bars.forEach((bar, digit) => {
    bar.title = `${logits.length ? ((100 * weights[digit]) / total).toFixed(1) : 0}%`;
    bar.style.setProperty('--share', bar.title);
  });
}

/** @param {InferenceSession} session */
async function readPad(session) {
  const pixels = framedDigit();
  if (!pixels) return showAnswer([]);
  const start = performance.now();
  const { logits } = await session.run({ image: new Tensor('float32', pixels, [1, 1, SIDE, SIDE]) });
  report(status, `Read in ${formatTime(performance.now() - start)} on ${session.backend}.`);
  showAnswer([.../** @type {Float32Array} */ (logits.data)]);
}

const clearPad = () => pen.clearRect(0, 0, pad.width, pad.height);

/** @param {() => void} changed */
function enableDrawing(changed) {
  Object.assign(pen, { strokeStyle: '#fff', lineWidth: 20, lineCap: 'round' });
  /** @type {(event: PointerEvent) => [number, number]} */
  const pointOf = (event) => [
    (event.offsetX * pad.width) / pad.clientWidth,
    (event.offsetY * pad.width) / pad.clientWidth,
  ];
  /** @type {[number, number]} */
  let last = [0, 0];
  /** @param {PointerEvent} event */
  const extend = (event) => {
    pen.beginPath();
    pen.moveTo(...last);
    last = pointOf(event);
    pen.lineTo(...last);
    pen.stroke();
    changed();
  };
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    last = pointOf(event);
    extend(event);
  };
  pad.onpointermove = (event) => pad.hasPointerCapture(event.pointerId) && extend(event);
  byId('clear').onclick = () => {
    clearPad();
    changed();
  };
}

/**
 * @param {{ label: number, pixels: string }} sample
 * @param {() => void} changed
 */
function sampleButton({ label, pixels }, changed) {
  const ink = atob(pixels);
  const image = new ImageData(SIDE, SIDE);
  for (let i = 0; i < ink.length; i++) image.data.set([255, 255, 255, ink.charCodeAt(i)], 4 * i);
  const canvas = element('canvas', { width: SIDE, height: SIDE });
  contextOf(canvas).putImageData(image, 0, 0);
  const onclick = () => {
    clearPad();
    pen.drawImage(canvas, 0, 0, pad.width, pad.height);
    changed();
  };
  return element('button', { type: 'button', ariaLabel: `Sample ${label}`, onclick }, canvas);
}

try {
  const session = await InferenceSession.create('mnist.onnx', { executionProviders: ['auto'] });
  const changed = () => readPad(session).catch((error) => report(status, error));
  enableDrawing(changed);
  for (const sample of await (await fetch('digits.json')).json()) byId('samples').append(sampleButton(sample, changed));
  report(status, 'Draw on the pad, or pick a sample.');
} catch (error) {
  report(status, error);
}
