// The classes: a brush for each, their names, and the share of the mask that each has.
import { CLASS_PALETTE } from 'dunlin/media';
import { byId, element } from '../page.js';
import { className, nameClass, onChange, project } from './project.js';

/** It must show on a dark field and on a bright one. */
const BACKGROUND = [140, 120, 220];

/** As on a compiled site. @param {number} index from 0, the background */
export const colourOf = (index) => (index ? CLASS_PALETTE[index] : BACKGROUND);

const tools = byId('tools', HTMLFormElement);
const toolButtons = () => /** @type {RadioNodeList} */ (tools.elements.namedItem('tool'));

/** A label as text, which is 0 for the eraser; or 'move'. */
export const chosenTool = () => toolButtons().value;

/** @param {string} tool */
export function chooseTool(tool) {
  toolButtons().value = tool;
  tools.dispatchEvent(new Event('change'));
}

const indices = () => Array.from({ length: project.model.classCount }, (_, index) => index);

/** @param {number} index */
function swatch(index) {
  const dot = element('i', { className: 'swatch' });
  dot.style.background = `rgb(${colourOf(index)})`;
  return dot;
}

function showBrushes() {
  const chosen = chosenTool();
  const brushes = indices().map((index) =>
    element(
      'label',
      { className: 'chip' },
      element('input', { type: 'radio', name: 'tool', value: String(index + 1) }),
      swatch(index),
      className(index),
    ),
  );
  byId('brushes').replaceChildren(...brushes);
  chooseTool('2');
  chooseTool(chosen || '2');
}

function showNames() {
  const rows = indices().map((index) => {
    const field = element('input', { value: className(index), maxLength: 40, ariaLabel: `Name of class ${index}` });
    field.oninput = () => nameClass(index, field.value);
    return element('li', {}, swatch(index), field, element('output', {}, '–'));
  });
  byId('classes').replaceChildren(...rows);
}

/** @param {Uint8Array} [mask] */
export function showAreas(mask = new Uint8Array()) {
  const counts = new Uint32Array(256);
  for (let pixel = 0; pixel < mask.length; pixel++) counts[mask[pixel]]++;
  for (const [index, output] of byId('classes').querySelectorAll('output').entries()) {
    output.value = mask.length ? `${((100 * counts[index]) / mask.length).toFixed(1)}%` : '–';
  }
}

onChange(['model', 'shown', 'classes'], showBrushes);
onChange(['model', 'shown'], showNames);
