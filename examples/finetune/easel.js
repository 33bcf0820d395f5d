// The picture, with the strokes and the prediction over it.
import { byId, element } from '../page.js';
import { BACKGROUND, drawPicture, UNLABELLED } from './layout.js';

/** As a share of the picture's side. */
const BRUSH_RADIUS = 0.012;
const COLOURS = [
  [230, 40, 120],
  [0, 150, 255],
  [255, 200, 0],
  [0, 190, 110],
  [150, 80, 255],
  [255, 110, 0],
];

/** @param {number} label */
const colourOf = (label) => (label === BACKGROUND ? [40, 40, 40] : COLOURS[(label - 1) % COLOURS.length]);

/** @typedef {{ label: number, points: number[][] }} Stroke Its points are shares of the picture's side. */

/**
 * @param {HTMLCanvasElement} canvas
 * @param {(pixel: number) => [label: number, opacity: number]} shade
 */
function fill(canvas, shade) {
  const image = new ImageData(canvas.width, canvas.height);
  for (let pixel = 0; pixel < image.width * image.height; pixel++) {
    const [label, opacity] = shade(pixel);
    if (label === UNLABELLED) continue;
    image.data.set(colourOf(label), 4 * pixel);
    image.data[4 * pixel + 3] = 255 * opacity;
  }
  canvas.getContext('2d')?.putImageData(image, 0, 0);
}

export class Easel {
  /** One for each pixel of the model's output. */
  labels = new Uint8Array();
  /** @type {Stroke[]} */
  #strokes = [];
  #brush = 1;
  #canvas = byId('labels', HTMLCanvasElement);
  #prediction = byId('prediction', HTMLCanvasElement);

  constructor() {
    const canvas = this.#canvas;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#strokes.push({ label: this.#brush, points: [] });
      this.#extend(event);
    };
    canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && this.#extend(event);
    byId('clear').onclick = () => this.setStrokes([]);
    const show = byId('show-prediction', HTMLInputElement);
    show.onchange = () => Object.assign(this.#prediction, { hidden: !show.checked });
  }

  /** @param {ImageBitmap} picture */
  setPicture(picture) {
    drawPicture(byId('image', HTMLCanvasElement), picture);
  }

  /** @param {Stroke[]} strokes */
  setStrokes(strokes) {
    this.#strokes = strokes;
    this.labels.fill(UNLABELLED);
    for (const stroke of strokes) for (const index of stroke.points.keys()) this.#paint(stroke, index);
    this.#showLabels();
  }

  /** @param {import('./layout.js').Layout} output */
  setLayout({ channels, width, height }) {
    for (const canvas of [this.#canvas, this.#prediction]) Object.assign(canvas, { width, height });
    this.labels = new Uint8Array(width * height);
    this.setStrokes(this.#strokes);

    const classes = Array.from({ length: Math.min(channels, BACKGROUND - 1) }, (_, index) => index + 1);
    this.#brush = 1;
    byId('brushes').replaceChildren(...[...classes, BACKGROUND, UNLABELLED].map((label) => this.#offer(label)));
  }

  /**
   * Each pixel takes the colour of its likeliest class.
   * @param {Float32Array} logits
   */
  showPrediction(logits) {
    const pixels = this.labels.length;
    fill(this.#prediction, (pixel) => {
      let best = pixel;
      for (let at = pixel; at < logits.length; at += pixels) if (logits[at] > logits[best]) best = at;
      return [1 + Math.floor(best / pixels), 0.4 / (1 + Math.exp(-logits[best]))];
    });
  }

  /** @param {number} label */
  #offer(label) {
    const name = { [BACKGROUND]: 'No class', [UNLABELLED]: 'Eraser' }[label] ?? `Class ${label}`;
    const onchange = () => {
      this.#brush = label;
    };
    const caption = element('span', {}, name);
    if (label !== UNLABELLED) caption.style.borderColor = `rgb(${colourOf(label)})`;
    const radio = element('input', { type: 'radio', name: 'brush', checked: label === this.#brush, onchange });
    return element('label', {}, radio, ' ', caption);
  }

  /** @param {PointerEvent} event */
  #extend({ offsetX, offsetY }) {
    const stroke = this.#strokes.at(-1);
    if (!stroke || !this.labels.length) return;
    stroke.points.push([offsetX / this.#canvas.clientWidth, offsetY / this.#canvas.clientHeight]);
    this.#paint(stroke, stroke.points.length - 1);
    this.#showLabels();
  }

  /**
   * Labels the pixels near the line that ends at one of a stroke's points. A canvas would blend its edges.
   * @param {Stroke} stroke
   * @param {number} index
   */
  #paint({ label, points }, index) {
    const { width, height } = this.#canvas;
    const [[x, y], [fromX, fromY]] = [points[index], points[index - 1] ?? points[0]];
    const [alongX, alongY] = [x - fromX, y - fromY];
    const radius = Math.max(BRUSH_RADIUS * (label === UNLABELLED ? 3 : 1), 0.75 / width);
    for (const pixel of this.labels.keys()) {
      const offX = ((pixel % width) + 0.5) / width - fromX;
      const offY = (Math.floor(pixel / width) + 0.5) / height - fromY;
      const share = Math.min(Math.max((offX * alongX + offY * alongY) / (alongX ** 2 + alongY ** 2) || 0, 0), 1);
      if ((offX - share * alongX) ** 2 + (offY - share * alongY) ** 2 < radius ** 2) this.labels[pixel] = label;
    }
  }

  #showLabels() {
    fill(this.#canvas, (pixel) => [this.labels[pixel] ?? UNLABELLED, 1]);
  }
}
