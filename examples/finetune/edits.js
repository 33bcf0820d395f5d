// Changes to the labels, with undo and redo.
import { byId } from '../page.js';
import { labelsOf, onChange, project, setLabels, show } from './project.js';

const MOST_EDITS = 200;

/** @typedef {import('./project.js').Picture} Picture */
/** @typedef {{ slice: number, pixels: Uint32Array, labels: Uint8Array }} Patch What some pixels of a slice are to become. */
/** @typedef {{ picture: Picture, patches: Patch[] }} Edit */

/** @type {{ undo: Edit[], redo: Edit[] }} */
const history = { undo: [], redo: [] };

/** @type {(picture: Picture, slice: number, wanted: Uint8Array) => Patch} */
function patchFor(picture, slice, wanted) {
  const [present, changed] = [labelsOf(picture, slice), /** @type {number[]} */ ([])];
  for (let pixel = 0; pixel < wanted.length; pixel++) if (wanted[pixel] !== present[pixel]) changed.push(pixel);
  return { slice, pixels: Uint32Array.from(changed), labels: Uint8Array.from(changed, (pixel) => wanted[pixel]) };
}

/** Gives the edit that reverses it. @type {(edit: Edit) => Edit} */
function apply({ picture, patches }) {
  const reversed = patches.map(({ slice, pixels, labels }) => {
    const plane = labelsOf(picture, slice);
    const former = labels.map((_, index) => plane[pixels[index]]);
    pixels.forEach((pixel, index) => {
      plane[pixel] = labels[index];
    });
    setLabels(picture, slice, plane);
    return { slice, pixels, labels: former };
  });
  return { picture, patches: reversed };
}

function showHistory() {
  for (const way of /** @type {const} */ (['undo', 'redo'])) {
    history[way] = history[way].filter(({ picture }) => project.pictures.includes(picture)).slice(-MOST_EDITS);
    byId(way, HTMLButtonElement).disabled = !history[way].length;
  }
}

/**
 * Replaces the labels of some slices, as one edit.
 * @param {Picture} picture
 * @param {[slice: number, labels: Uint8Array][]} planes
 */
export function editLabels(picture, planes) {
  const patches = planes
    .map(([slice, labels]) => patchFor(picture, slice, labels))
    .filter(({ pixels }) => pixels.length);
  if (!patches.length) return;
  history.undo.push(apply({ picture, patches }));
  history.redo = [];
  showHistory();
}

/** An edit that is out of sight is brought into view. @param {'undo' | 'redo'} way */
export function retrace(way) {
  const edit = history[way].pop();
  if (!edit) return;
  const isInView = edit.picture === project.shown && edit.patches.some(({ slice }) => slice === edit.picture.slice);
  if (!isInView) show(edit.picture, edit.patches[0].slice);
  history[way === 'undo' ? 'redo' : 'undo'].push(apply(edit));
  showHistory();
}

byId('undo').onclick = () => retrace('undo');
byId('redo').onclick = () => retrace('redo');
onChange(['shown'], showHistory);
