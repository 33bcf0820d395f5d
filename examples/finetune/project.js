// What the visitor is working on: the images with their labels, and the model. Each change goes to the worker and to
// the browser's storage, and is announced to the parts of the page that show it.
import { asError, byId, explain, report } from '../page.js';
import { startWorker } from '../workers.js';
import { forget, keep } from './storage.js';
import { defaultView, suits } from './views.js';

/** @typedef {import('comlink').Remote<typeof import('./worker/engine.js').functions>} Engine */
/** @typedef {import('./worker/images.js').View} View */
/**
 * @typedef {object} Picture
 * @property {string} id
 * @property {File} file
 * @property {import('./worker/masks.js').Facts} facts
 * @property {View} view
 * @property {number} slice the one on show
 * @property {Map<number, Uint8Array>} labels by slice: 0 where there is none, and otherwise the class plus 1
 * @property {boolean} isSample until the visitor paints on it
 *
 * @typedef {import('../page.js').ModelFiles & { settings: import('./worker/model.js').Settings, url?: string }} ModelChoice
 * @typedef {ModelChoice & Awaited<ReturnType<Engine['openModel']>>} Model
 * @typedef {'shown' | 'view' | 'labels' | 'model' | 'classes'} Change
 */

/** @type {Promise<Engine>} */
const starting = startWorker(new URL('worker/engine.js', import.meta.url));
export const engine = await starting.catch((error) => {
  report(byId('status'), error);
  throw error;
});

/** `shown` and `model` are set before the page takes any input. */
export const project = /** @type {{ pictures: Picture[], shown: Picture, model: Model, classNames: string[] }} */ (
  /** @type {unknown} */ ({ pictures: [], classNames: [] })
);

const changes = new EventTarget();
/** @type {(kinds: Change[], listener: () => unknown) => void} */
export function onChange(kinds, listener) {
  for (const kind of kinds) changes.addEventListener(kind, listener);
}

/** @param {Change} kind */
const announce = (kind) => changes.dispatchEvent(new Event(kind));

let turn = Promise.resolve();

/**
 * Runs actions one at a time. A failure is shown in the line beside the control that asked.
 * @param {HTMLElement} line
 * @param {() => Promise<unknown>} action
 */
export function inTurn(line, action) {
  turn = turn.then(action).then(
    () => {},
    (error) => report(line, error),
  );
  return turn;
}

/** @type {(file: File) => (error: unknown) => never} */
export const refuse =
  ({ name }) =>
  (error) => {
    throw new Error(`${name} was not opened: ${explain(asError(error))}`);
  };

/** @typedef {Pick<Picture, 'id' | 'view' | 'slice' | 'isSample'>} Entry */
/** @typedef {{ entries: Entry[], shownId: string, classNames: string[] }} Outline What is kept of the small things. */

function keepOutline() {
  const entries = project.pictures.map(({ id, view, slice, isSample }) => ({ id, view, slice, isSample }));
  keep({ outline: { entries, shownId: project.shown.id, classNames: project.classNames } });
}

/** @type {(picture: Picture, slice?: number) => void} */
export function show(picture, slice = picture.slice) {
  project.shown = Object.assign(picture, { slice });
  keepOutline();
  announce('shown');
}

/** @type {(picture: Picture, view: View) => void} */
export function setView(picture, view) {
  picture.view = view;
  engine.setView(picture.id, view);
  if (picture !== project.shown) return;
  keepOutline();
  announce('view');
}

/** @type {(picture: Picture, slice?: number) => Uint8Array} */
export const labelsOf = ({ labels, facts, slice: shown }, slice = shown) =>
  labels.get(slice) ?? new Uint8Array(facts.width * facts.height);

/** @type {(picture: Picture, slice: number, labels: Uint8Array) => void} */
export function setLabels(picture, slice, labels) {
  picture.labels.set(slice, labels);
  engine.setLabels(picture.id, slice, labels);
  keep({ [`${picture.id} labels ${slice}`]: labels });
  if (picture !== project.shown) return;
  picture.isSample = false;
  keepOutline();
  announce('labels');
}

/** @param {number} index from 0, the background */
export const className = (index) => project.classNames[index]?.trim() || (index ? `Class ${index}` : 'Background');

/** @type {(index: number, name: string) => void} */
export function nameClass(index, name) {
  project.classNames[index] = name;
  keepOutline();
  announce('classes');
}

/**
 * @param {File} file
 * @param {Partial<Entry>} [entry]
 */
async function openPicture(
  file,
  { id = `image ${Date.now()}-${project.pictures.length}:`, view, slice, isSample = false } = {},
) {
  const facts = await engine.openImage(id, file).catch(refuse(file));
  const place = { id, facts, slice: slice ?? facts.slices >> 1 };
  /** @type {Picture} */
  const picture = {
    ...place,
    file,
    isSample,
    labels: new Map(),
    view: view && suits(view, project.model) ? view : await defaultView(engine, place, project.model),
  };
  setView(picture, picture.view);
  project.pictures.push(picture);
  return picture;
}

/** @type {(file: File, entry?: Partial<Entry>) => Promise<Picture>} */
export async function addPicture(file, entry) {
  const picture = await openPicture(file, entry);
  await keep({ [`${picture.id} file`]: file });
  return picture;
}

/** There must be another, which is shown in its place. @param {Picture} picture */
export async function removePicture(picture) {
  project.pictures = project.pictures.filter((other) => other !== picture);
  show(picture === project.shown ? project.pictures[0] : project.shown);
  await engine.closeImage(picture.id);
  await forget(picture.id);
}

/**
 * Opens the pictures that were kept. One that no longer opens is left out.
 * @param {Map<IDBValidKey, any>} kept
 * @param {(error: Error) => void} onFailure
 */
export async function restorePictures(kept, onFailure) {
  /** @type {Outline | undefined} */
  const outline = kept.get('outline');
  project.classNames = outline?.classNames ?? project.classNames;
  for (const entry of outline?.entries.filter(({ id }) => kept.has(`${id} file`)) ?? []) {
    const picture = await openPicture(kept.get(`${entry.id} file`), entry).catch(onFailure);
    for (let slice = 0; picture && slice < picture.facts.slices; slice++) {
      const labels = kept.get(`${entry.id} labels ${slice}`);
      if (labels) await engine.setLabels(entry.id, slice, labels).then(() => picture.labels.set(slice, labels));
    }
  }
  return project.pictures.find(({ id }) => id === outline?.shownId) ?? project.pictures[0];
}

/**
 * A file that was tuned here brings its classes' names, and its channels and contrast.
 * @param {ModelChoice} choice
 */
export async function openModel(choice) {
  const backend = new URLSearchParams(location.search).get('backend');
  const isNewFile = choice.file !== project.model?.file;
  project.model = {
    ...choice,
    ...(await engine.openModel(choice, choice.settings, backend).catch(refuse(choice.file))),
  };
  const { segmentation } = project.model;
  if (isNewFile && Array.isArray(segmentation?.classes)) project.classNames = segmentation.classes.map(String);
  for (const picture of project.pictures) {
    const isOutdated = (isNewFile && segmentation) || !suits(picture.view, project.model);
    if (isOutdated) setView(picture, await defaultView(engine, picture, project.model));
  }
  if (project.shown) keepOutline();
  announce('model');
}
