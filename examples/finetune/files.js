// Saves and loads labels and masks, and saves the model.
import { byId, element, onChoice, report } from '../page.js';
import { editLabels } from './edits.js';
import { className, engine, inTurn, labelsOf, onChange, project, refuse } from './project.js';
import { pause, predict } from './training.js';

const [labelStatus, resultStatus] = [byId('label-status'), byId('result-status')];

/** @param {File} file */
const stemOf = ({ name }) => name.replace(/\.[^.]*$/, '');
/** It goes in a command, so it must need no quotes. */
const tunedName = () =>
  `${stemOf(project.model.file)
    .replace(/-tuned$/, '')
    .replace(/^-|[^\p{L}\p{N}._-]/gu, '_')}-tuned.onnx`;
const allSlices = () => Array.from({ length: project.shown.facts.slices }, (_, slice) => slice);

/** @type {(bytes: Uint8Array<ArrayBuffer>, name: string) => void} */
function save(bytes, name) {
  const href = URL.createObjectURL(new Blob([bytes]));
  element('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function saveLabels() {
  const picture = project.shown;
  const bytes = await engine.encodePlanes(
    picture.id,
    allSlices().map((slice) => labelsOf(picture, slice)),
  );
  save(bytes, `${stemOf(picture.file)}-labels.tif`);
  report(labelStatus, '');
}

/** A file of one slice goes on the slice that is on show. @type {(file: File, kind: 'labels' | 'mask') => Promise<void>} */
async function loadLabels(file, kind) {
  const picture = project.shown;
  const { planes, isMerged } = await engine.decodeLabels(picture.id, file, kind).catch(refuse(file));
  editLabels(
    picture,
    planes.map((labels, slice) => [planes.length > 1 ? slice : picture.slice, labels]),
  );
  report(
    labelStatus,
    `Loaded ${file.name}${isMerged ? `, with all its objects as ${className(1)}` : ''}. Undo brings back the labels that it replaced.`,
  );
}

function clearLabels() {
  const picture = project.shown;
  if (!confirm(`Clear the labels of ${picture.file.name}? Undo brings them back until you leave this page.`)) return;
  editLabels(
    picture,
    [...picture.labels].map(([slice, { length }]) => [slice, new Uint8Array(length)]),
  );
  report(labelStatus, '');
}

async function saveMask() {
  const picture = project.shown;
  report(resultStatus, 'Predicting…');
  byId('stop-mask').hidden = false;
  const masks = await predict(allSlices()).finally(() => Object.assign(byId('stop-mask'), { hidden: true }));
  if (masks) save(await engine.encodePlanes(picture.id, masks), `${stemOf(picture.file)}-mask.tif`);
  report(resultStatus, masks ? '' : 'Stopped.');
}

async function saveModel() {
  const classes = Array.from({ length: project.model.classCount }, (_, index) => className(index));
  save(await engine.exportModel(project.shown.id, classes), tunedName());
  report(resultStatus, '');
}

function showCommand() {
  const { obstacle } = project.model;
  const parts = ['npx dunlin compile', tunedName(), '--task segment', '--out site'];
  byId('command').replaceChildren(...parts.flatMap((part) => [' ', element('span', {}, part)]).slice(1));
  byId('command').hidden = Boolean(obstacle);
  byId('publishing').textContent = obstacle
    ? `This model cannot be published as a site, since ${obstacle}.`
    : 'One command makes a site of the model, with the channels and contrast of the image on show:';
}

/** Training pauses, so that what is saved is what the page shows. @param {() => Promise<void>} action */
const whilePaused = (action) => () => {
  pause();
  inTurn(resultStatus, action);
};

byId('save-labels').onclick = () => saveLabels().catch((error) => report(labelStatus, error));
byId('clear').onclick = clearLabels;
for (const kind of /** @type {const} */ (['labels', 'mask'])) {
  onChoice(byId(`${kind}-file`, HTMLInputElement), ([file]) =>
    loadLabels(file, kind).catch((error) => report(labelStatus, error)),
  );
}
byId('save-mask').onclick = whilePaused(saveMask);
byId('save-model').onclick = whilePaused(saveModel);
byId('stop-mask').onclick = () => engine.cancelPrediction();
onChange(['model'], showCommand);
onChange(['shown'], () => report(labelStatus, ''));
