// The list of images, and the slider through a stack.
import { asError, byId, element, onChoice, plural, report } from '../page.js';
import { addPicture, inTurn, onChange, project, removePicture, show } from './project.js';

const [list, slider] = [byId('images', HTMLSelectElement), byId('slice', HTMLInputElement)];
const status = byId('image-status');

/**
 * The images join those that are open, so no labels are lost. The untouched sample makes way.
 * @param {File[]} files
 */
export function openImages(files) {
  report(status, 'Opening…');
  inTurn(status, async () => {
    const failures = [];
    for (const file of files) {
      const picture = await addPicture(file).catch(asError);
      if (picture instanceof Error) failures.push(picture.message);
      else show(picture);
    }
    const sample = project.pictures.find(({ isSample }) => isSample);
    if (sample && failures.length < files.length) await removePicture(sample);
    report(status, failures.length ? new Error(failures.join('\n')) : '');
  });
}

function showImages() {
  const { facts, slice } = project.shown;
  list.replaceChildren(
    ...project.pictures.map((picture) => element('option', { selected: picture === project.shown }, picture.file.name)),
  );
  byId('remove', HTMLButtonElement).disabled = project.pictures.length === 1;
  const stack = facts.slices > 1 ? `, ${facts.slices} slices` : '';
  byId('facts').textContent =
    `${facts.width} × ${facts.height}, ${plural(facts.channels, 'channel')} of ${facts.bits} bits${stack}`;
  byId('stack').hidden = facts.slices === 1;
  Object.assign(slider, { max: facts.slices, value: slice + 1 });
  byId('slice-number').textContent = `${slice + 1} / ${facts.slices}`;
  if (status.matches('.error')) report(status, '');
}

byId('remove').onclick = () => {
  const picture = project.shown;
  const hasLabels = [...picture.labels.values()].some((labels) => labels.some(Boolean));
  if (hasLabels && !confirm(`Remove ${picture.file.name} and its labels? This cannot be undone.`)) return;
  inTurn(status, async () => project.pictures.length > 1 && removePicture(picture));
};
list.onchange = () => show(project.pictures[list.selectedIndex]);
slider.oninput = () => show(project.shown, slider.valueAsNumber - 1);
onChoice(byId('image-file', HTMLInputElement), openImages);
onChange(['shown'], showImages);
