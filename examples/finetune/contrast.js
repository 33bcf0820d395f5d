// The choice of channels, and for each a histogram with the ends of its contrast window.
import { byId, coalesced, element, report } from '../page.js';
import { engine, onChange, project, setView } from './project.js';
import { autoView, sourcesOf } from './views.js';

/** @typedef {import('./worker/images.js').Source} Source */
/** @typedef {import('./project.js').Picture} Picture */

const ENDS = ['Black', 'White'];
/** The colours in which the worker draws one, two, and three sources. Any more reach the model, but not the screen. */
const TINTS = [['#888'], ['#d3d', '#2b2'], ['#e44', '#2b2', '#48f']];

const status = byId('image-status');

/** @type {(source: Source, picture: Picture) => string} */
function nameOf(source, { facts }) {
  if (source === 'grey') return 'Grey';
  return facts.channels === 3 && facts.bits === 8 ? ['Red', 'Green', 'Blue'][source] : `Channel ${source + 1}`;
}

/** @param {number} sample */
const rounded = (sample) => String(Number(sample.toPrecision(6)));

/** The counts are drawn by their roots, since the background would flatten the rest. @type {(counts: number[], tint: string) => HTMLElement} */
function histogramOf(counts, tint) {
  const most = Math.max(...counts, 1);
  const canvas = element('canvas', { width: counts.length, height: 32 });
  const pen = Object.assign(/** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d')), { fillStyle: tint });
  for (const [bin, count] of counts.entries())
    pen.fillRect(bin, canvas.height, 1, -canvas.height * Math.sqrt(count / most));
  return canvas;
}

/**
 * A value that would close the window is passed over.
 * @type {(picture: Picture, place: number, end: number, value: number) => void}
 */
function moveEnd(picture, place, end, value) {
  const [low, high] = picture.view.windows[place].with(end, value);
  if (low < high)
    setView(picture, { ...picture.view, windows: picture.view.windows.with(place, [low, high]), isAuto: false });
}

/**
 * A slider and a field for one end of a window.
 * @type {(picture: Picture, place: number, end: number, range: readonly number[]) => HTMLInputElement[]}
 */
function controlsFor(picture, place, end, [least, most]) {
  const name = `${ENDS[end]} level of ${nameOf(picture.view.sources[place], picture)}`;
  const step = Number.isInteger(least) && most - least > 1 ? '1' : 'any';
  const slider = element('input', {
    type: 'range',
    min: String(least),
    max: String(most),
    step,
    ariaLabel: `${name}, slider`,
  });
  const field = element('input', { type: 'number', step: 'any', ariaLabel: name });
  const showEnd = () => {
    slider.value = field.value = rounded(picture.view.windows[place][end]);
  };
  slider.oninput = field.onchange = ({ target }) => {
    moveEnd(picture, place, end, /** @type {HTMLInputElement} */ (target).valueAsNumber);
    showEnd();
  };
  showEnd();
  return [slider, field];
}

/** @type {(picture: Picture, source: Source, place: number) => Promise<HTMLElement>} */
async function windowRow(picture, source, place) {
  const { sources } = picture.view;
  const { range, counts } = await engine.histogram(picture.id, picture.slice, source);
  const tint = TINTS[Math.min(sources.length, TINTS.length) - 1][place] ?? TINTS[0][0];
  const [[lowSlider, low], [highSlider, high]] = [0, 1].map((end) => controlsFor(picture, place, end, range));
  return element(
    'div',
    { className: 'window', title: nameOf(source, picture) },
    low,
    element('div', {}, histogramOf(counts, tint), lowSlider, highSlider),
    high,
  );
}

/** When the model has no input left, the first source makes way. @type {(picture: Picture, source: Source) => Promise<void>} */
async function toggle(picture, source) {
  const { view } = picture;
  const others = view.sources.filter((other) => other !== source);
  const wanted = others.length < view.sources.length ? others : [...others, source].slice(-project.model.inputs);
  const sources = sourcesOf(picture, project.model).filter((each) => wanted.includes(each));
  const auto = await autoView(engine, picture, sources);
  const windows = sources.map((each, place) => view.windows[view.sources.indexOf(each)] ?? auto.windows[place]);
  setView(picture, { sources, windows, isAuto: view.isAuto });
}

/** @type {(picture: Picture, source: Source) => HTMLElement} */
function sourceBox(picture, source) {
  const checked = picture.view.sources.includes(source);
  const box = element('input', { type: 'checkbox', checked, disabled: checked && picture.view.sources.length === 1 });
  box.onchange = () => toggle(picture, source).then(showContrast, (error) => report(status, error));
  return element('label', { className: 'chip' }, box, nameOf(source, picture));
}

const showContrast = coalesced(async () => {
  const picture = project.shown;
  if (!picture) return;
  const sources = sourcesOf(picture, project.model);
  byId('sources').replaceChildren(...(sources.length > 1 ? sources.map((source) => sourceBox(picture, source)) : []));
  // A slice that cannot be read is reported where it is drawn.
  const rows = await Promise.all(picture.view.sources.map((source, place) => windowRow(picture, source, place))).catch(
    () => [],
  );
  byId('windows').replaceChildren(...rows);
});

byId('auto').onclick = () => {
  const picture = project.shown;
  autoView(engine, picture, picture.view.sources)
    .then((view) => setView(picture, view))
    .then(showContrast, (error) => report(status, error));
};
onChange(['shown', 'model'], showContrast);
