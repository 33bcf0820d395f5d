// Finds the sizes nearest to a sample's that a model accepts, as a U-Net takes only those that its strides divide.
import type { Input } from '../site/manifest.js';

export type Shapes = Record<string, number[]>;

/** How far it looks from each size. */
const REACH = 128;

/** An input that declares no shape is taken to have a batch and channels. */
const isSpatial = ({ shape }: Input, axis: number): boolean =>
  axis > (shape.length ? 0 : 1) && typeof shape[axis] !== 'number' && !/batch|channel/i.test(shape[axis] ?? '');

function resized(inputs: readonly Input[], sizeFor: (size: number) => number): Shapes {
  const shapeOf = (input: Input) => input.sample.map((size, axis) => (isSpatial(input, axis) ? sizeFor(size) : size));
  return Object.fromEntries(inputs.map((input) => [input.name, shapeOf(input)]));
}

/**
 * One bad axis would hide every good size of another. So each size is tried on all the axes at once, and then the sizes
 * that were found are tried together. A sample that is accepted is not its own neighbour.
 */
export function nearestAccepted(inputs: readonly Input[], accepts: (shapes: Shapes) => boolean) {
  const sizes = new Set(inputs.flatMap((input) => input.sample.filter((_, axis) => isSpatial(input, axis))));
  const least = Number(accepts(resized(inputs, (size) => size)));
  const search = (direction: number): Shapes | undefined => {
    const distances = Array.from({ length: REACH }, (_, i) => direction * (least + i));
    const nearestTo = (size: number) =>
      distances.map((distance) => size + distance).find((other) => other > 0 && accepts(resized(inputs, () => other)));
    const found = new Map(Array.from(sizes, (size) => [size, nearestTo(size)]));
    if (!found.size || [...found.values()].includes(undefined)) return undefined;
    const shapes = resized(inputs, (size) => found.get(size) as number);
    return accepts(shapes) ? shapes : undefined;
  };
  return { smaller: search(-1), larger: search(1) };
}
