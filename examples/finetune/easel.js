// The picture at its own resolution, with the mask and the labels over it.
import { byId, coalesced, report } from '../page.js';
import { chooseTool, chosenTool, colourOf } from './classes.js';
import { editLabels, retrace } from './edits.js';
import { engine, labelsOf, onChange, project } from './project.js';
import { paintLine } from './strokes.js';
import { Viewport } from './viewport.js';

const MASK_OPACITY = { inside: 90, edge: 230 };
const ZOOM_STEP = 1.5;

const [pictureLayer, maskLayer, labelLayer] = ['image', 'mask', 'labels'].map((id) => byId(id, HTMLCanvasElement));
const [stage, ring] = [byId('stage'), byId('ring')];
const [brushSize, showsMask] = [byId('brush-size', HTMLInputElement), byId('show-mask', HTMLInputElement)];

/** A pixel for each byte, as a canvas holds it. @type {(rgbaOf: (value: number) => number[]) => Uint32Array} */
const palette = (rgbaOf) =>
  new Uint32Array(
    Uint8Array.from(Array.from({ length: 256 }, (_, value) => (value ? rgbaOf(value) : [0, 0, 0, 0])).flat()).buffer,
  );
const LABEL_PIXELS = palette((label) => [...colourOf(label - 1), 255]);
const [INSIDE_PIXELS, EDGE_PIXELS] = [MASK_OPACITY.inside, MASK_OPACITY.edge].map((opacity) =>
  palette((index) => [...colourOf(index), opacity]),
);

/**
 * @param {HTMLCanvasElement} layer
 * @param {(pixel: number) => number} pixelAt
 * @param {import('./strokes.js').Box} [box]
 */
function fill(layer, pixelAt, box = { x: 0, y: 0, width: layer.width, height: layer.height }) {
  if (!box.width || !box.height) return;
  const [image, stride] = [new ImageData(box.width, box.height), layer.width];
  const pixels = new Uint32Array(image.data.buffer);
  for (let y = 0, at = 0; y < box.height; y++) {
    for (let x = 0; x < box.width; x++) pixels[at++] = pixelAt((box.y + y) * stride + box.x + x);
  }
  layer.getContext('2d')?.putImageData(image, box.x, box.y);
}

/** @type {(labels: Uint8Array, box?: import('./strokes.js').Box) => void} */
const drawLabels = (labels, box) => fill(labelLayer, (pixel) => LABEL_PIXELS[labels[pixel]], box);

/** Regions are tinted, and outlined. @param {Uint8Array} [mask] */
export function drawMask(mask) {
  const { width, height } = maskLayer;
  if (!mask) return maskLayer.getContext('2d')?.clearRect(0, 0, width, height);
  /** @type {(pixel: number, step: number) => boolean} */
  const differs = (pixel, step) => (mask[pixel + step] ?? mask[pixel]) !== mask[pixel];
  /** @param {number} pixel */
  const isEdge = (pixel) =>
    differs(pixel, width) ||
    differs(pixel, -width) ||
    differs(pixel, (pixel + 1) % width && 1) ||
    differs(pixel, pixel % width && -1);
  fill(maskLayer, (pixel) => mask[pixel] && (isEdge(pixel) ? EDGE_PIXELS : INSIDE_PIXELS)[mask[pixel]]);
}

const drawPicture = coalesced(async () => {
  const picture = project.shown;
  const image = await engine.render(picture.id, picture.slice).catch((error) => {
    report(byId('image-status'), error);
    return new ImageData(picture.facts.width, picture.facts.height);
  });
  if (picture === project.shown) pictureLayer.getContext('2d')?.putImageData(image, 0, 0);
});

/** @type {{ labels: Uint8Array, last: import('./viewport.js').Point } | undefined} The stroke under way, on a copy of the labels. */
let stroke;

function dropStroke() {
  stroke = undefined;
  drawLabels(labelsOf(project.shown));
}

const viewport = new Viewport(stage, byId('sheet'), {
  isPainting: () => chosenTool() !== 'move',
  extend(point) {
    stroke ??= { labels: labelsOf(project.shown).slice(), last: point };
    const brush = { label: Number(chosenTool()), radius: brushSize.valueAsNumber / 2 / viewport.zoom };
    drawLabels(stroke.labels, paintLine(stroke.labels, project.shown.facts, [stroke.last, point], brush));
    stroke.last = point;
  },
  finish() {
    if (stroke) editLabels(project.shown, [[project.shown.slice, stroke.labels]]);
    stroke = undefined;
  },
  cancel: dropStroke,
});

function showPicture() {
  const { width, height } = project.shown.facts;
  const isResized = width !== pictureLayer.width || height !== pictureLayer.height;
  if (isResized) for (const layer of [pictureLayer, maskLayer, labelLayer]) Object.assign(layer, { width, height });
  viewport.setSize(project.shown.facts);
  dropStroke();
  drawPicture();
}

function showBrush() {
  stage.classList.toggle('moving', chosenTool() === 'move');
  ring.style.width = `${brushSize.value}px`;
}

/** @param {KeyboardEvent} event */
function shortcutOf({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const letter = key.toLowerCase();
  if (altKey) return undefined;
  if (ctrlKey || metaKey) return { z: () => retrace(shiftKey ? 'redo' : 'undo'), y: () => retrace('redo') }[letter];
  if (/^\d$/.test(key)) return () => chooseTool(String(Number(key) + 1));
  return { e: () => chooseTool('0'), h: () => chooseTool('move'), m: () => showsMask.click() }[letter];
}

document.onkeydown = (event) => {
  const isTyping =
    event.target instanceof HTMLElement && event.target.matches('select, input:not([type]), [type=number]');
  const action = isTyping ? undefined : shortcutOf(event);
  if (action) event.preventDefault();
  action?.();
};
stage.addEventListener('pointermove', (event) => {
  const [x, y] = viewport.pointOf(event);
  Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
});
// Otherwise a field would keep the keys.
stage.addEventListener('pointerdown', () => stage.focus({ preventScroll: true }));
stage.addEventListener('zoom', () => report(byId('fit'), `${Math.round(100 * viewport.zoom)}%`));
byId('zoom-in').onclick = () => viewport.zoomBy(ZOOM_STEP);
byId('zoom-out').onclick = () => viewport.zoomBy(1 / ZOOM_STEP);
byId('fit').onclick = () => viewport.fit();
byId('tools').onchange = brushSize.oninput = showBrush;
showsMask.onchange = () => Object.assign(maskLayer, { hidden: !showsMask.checked });
onChange(['shown'], showPicture);
onChange(['view'], drawPicture);
onChange(['labels'], dropStroke);
