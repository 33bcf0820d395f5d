// Made-up inputs for a model.
import { Tensor } from 'dunlin';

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
 * Floats are random. Integers are 1, which serves as a token, a mask and an index.
 * @param {Tensor.Type} type
 * @param {number[]} dims
 */
export function madeUpTensor(type, dims) {
  const length = dims.reduce((count, size) => count * size, 1);
  if (type === 'float16')
    return new Tensor(
      type,
      new Uint16Array(length).map(() => 0x3800 + Math.random() * 0x400),
      dims,
    );
  const value = type.startsWith('float') ? Math.random : () => (type === 'bool' ? 0 : 1);
  return new Tensor(type, Array.from({ length }, value), dims);
}
