// The shapes of a model's inputs, as the visitor reads and types them.
import { formatCount } from '../page.js';

/** Enough for a colour picture of 2,048 by 2,048. */
const MOST_ELEMENTS = 2 ** 24;

/**
 * A first guess at a free size, from its name.
 * @param {number | string} size
 * @param {number} axis
 */
export function guessSize(size, axis) {
  if (typeof size === 'number') return size;
  if (axis === 0 || /batch/i.test(size)) return 1;
  if (/channel/i.test(size)) return 3;
  return /height|width/i.test(size) ? 224 : 32;
}

/**
 * Reads sizes such as "1, 3, 224, 224", "[1 3 224 224]" or "1x3x224x224".
 * @param {string} text
 * @param {import('dunlin').InferenceSession['inputMetadata'][number]} input
 */
export function parseShape(text, { name, shape }) {
  const words = text.split(/[\s,x×()[\]]+/).filter(Boolean);
  const bad = words.find((word) => !/^\d+$/.test(word));
  if (bad) throw new Error(`The sizes of ${name} must be whole numbers from 0 up, and "${bad}" is not.`);
  const dims = words.map(Number);
  const elements = dims.reduce((count, size) => count * size, 1);
  if (elements > MOST_ELEMENTS) {
    const limit = formatCount(MOST_ELEMENTS);
    throw new Error(`${name} would have ${formatCount(elements)} elements, and this page takes at most ${limit}.`);
  }
  const fits =
    dims.length === shape.length && shape.every((size, axis) => typeof size !== 'number' || size === dims[axis]);
  if (shape.length && !fits)
    throw new Error(
      `The model takes ${name} only as [${shape.map((size) => (size === '' ? 'any' : size)).join(', ')}].`,
    );
  return dims;
}
