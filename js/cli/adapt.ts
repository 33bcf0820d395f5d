// Fits an array from a file to a model's input, where there is only one way to do so.
import { TYPE_BY_NAME } from '../base/types.js';
import type { Tensor } from '../index.js';
import { fromHalf, toHalf } from '../media/halves.js';
import type { Port } from '../site/manifest.js';
import { formatShape } from '../site/samples.js';

/** Takes a line about what was done to an input or an output. */
export type Note = (text: string) => void;

const CASTABLE = /^(float(16|32|64)|u?int(8|16|32|64)|bool)$/;

/** The elements as numbers. Types narrower than float16 give their bits. */
export function elementsOf({ type, data }: Tensor): ArrayLike<number | bigint> {
  return type === 'float16' && data instanceof Uint16Array ? Float32Array.from(data, fromHalf) : (data as Float32Array);
}

export function emptyTensor(type: string, dims: readonly number[]): Tensor {
  const { array } = TYPE_BY_NAME.get(type) ?? {};
  if (!array) throw new Error(`there is no type ${type}`);
  const count = dims.reduce((product, size) => product * size, 1);
  return {
    type,
    dims,
    data: new array(new ArrayBuffer(count * array.BYTES_PER_ELEMENT), 0, count),
  } as unknown as Tensor;
}

function storedAs(type: string): (value: number | bigint) => number | bigint {
  if (type.endsWith('int64')) return (value) => (Number.isInteger(Number(value)) ? BigInt(value) : 0n);
  if (type === 'bool') return (value) => Number(Number(value) !== 0);
  return type === 'float16' ? (value) => toHalf(Number(value)) : Number;
}

/** Reals may be rounded, but not overflow. Whole numbers must keep their values. */
export function cast(tensor: Tensor, type: string): Tensor {
  const [from, result, store] = [elementsOf(tensor), emptyTensor(type, tensor.dims), storedAs(type)];
  for (let i = 0; i < from.length; i++) (result.data as unknown[])[i] = store(from[i] as number);
  const [to, isReal] = [elementsOf(result), type.startsWith('float')];
  for (let i = 0; i < from.length; i++) {
    const [before, after] = [from[i] as number, to[i] as number];
    const isKept = isReal
      ? Number.isFinite(after) || !Number.isFinite(Number(before))
      : before <= after && before >= after;
    if (!isKept) throw new Error(`it is ${tensor.type}, and the model takes ${type}, which cannot hold its ${before}`);
  }
  return result;
}

/** Each way to reach the shape by adding axes of size 1: the batch, a channel, or any that the model fixes at 1. */
function waysToReach(shape: Port['shape'], dims: readonly number[], axis = 0): number[][] {
  const declared = shape[axis];
  if (declared === undefined) return dims.length ? [] : [[]];
  const mayAdd = declared === 1 || (typeof declared === 'string' && (axis === 0 || /batch|channel/i.test(declared)));
  const mayKeep = dims.length > 0 && (typeof declared === 'string' || declared === dims[0]);
  return [
    ...(mayAdd ? waysToReach(shape, dims, axis + 1).map((rest) => [1, ...rest]) : []),
    ...(mayKeep ? waysToReach(shape, dims.slice(1), axis + 1).map((rest) => [dims[0] as number, ...rest]) : []),
  ];
}

/** With no way at all the dims stay, and the engine says what is wrong with them. */
function withAxes(dims: readonly number[], { shape }: Port): readonly number[] {
  const ways = new Map(waysToReach(shape, dims).map((way) => [formatShape(way), way]));
  if (ways.size <= 1) return [...ways.values()][0] ?? dims;
  throw new Error(`${formatShape(dims)} could be ${[...ways.keys()].join(' or ')}: save it with all of its axes`);
}

export function adapt(tensor: Tensor, port: Port, note: Note): Tensor {
  const dims = withAxes(tensor.dims, port);
  const mustCast = tensor.type !== port.type && CASTABLE.test(tensor.type) && CASTABLE.test(port.type);
  const { type, data } = mustCast ? cast(tensor, port.type) : tensor;
  if (mustCast || dims.length > tensor.dims.length)
    note(`${port.name}: ${tensor.type} ${formatShape(tensor.dims)} is taken as ${type} ${formatShape(dims)}.`);
  return { type, dims, data } as Tensor;
}
