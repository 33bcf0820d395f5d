// Copies any value between JavaScript and the core: a tensor, a sequence, a map, or an optional with nothing in it.
import { Tensor } from 'onnxruntime-common';
import { classOf } from '../base/sources.js';
import { MAPPING, NOTHING, type NumericArray, SEQUENCE, STRING, TYPE_BY_CODE } from '../base/types.js';
import type { Pointer } from './abi.js';
import type { Port } from './ports.js';
import type { Runtime } from './runtime.js';
import { checkedCount, checkTarget, createTensor, readTensor, writeTensor } from './tensors.js';

type Element = number | bigint | string;
export type Value = Tensor | Tensor[] | Map<Element, Element> | Map<Element, Element>[] | null;

/** A caller's strings, once they are known to agree with the dims. */
export function checkedStrings(tensor: Tensor): string[] {
  const data = tensor.data as string[];
  const count = checkedCount(tensor);
  const wrong = Array.isArray(data) ? data.findIndex((text) => typeof text !== 'string' || text.includes('\0')) : 0;
  if (wrong >= 0) throw new Error(`data must be an array of strings with no U+0000, and element ${wrong} is not one`);
  if (data.length !== count)
    throw new Error(`dims [${tensor.dims}] need a data length of ${count}, not ${data.length}`);
  return data;
}

/** The core takes an array of addresses, which lies before the texts here. */
function writeStrings(runtime: Runtime, tensor: Tensor): Pointer {
  const { length } = checkedStrings(tensor);
  const texts = new TextEncoder().encode(`${(tensor.data as string[]).join('\0')}\0`);
  const block = runtime.allocate(4 * length + texts.length);
  const { bytes, words } = runtime.heap;
  bytes.set(texts, block + 4 * length);
  for (let i = 0, at = 0; i < length; i++, at = texts.indexOf(0, at) + 1)
    words[(block >>> 2) + i] = block + 4 * length + at;
  try {
    return createTensor(runtime, STRING, tensor.dims, block);
  } finally {
    runtime.c.free(block);
  }
}

const writeAnyTensor = (runtime: Runtime, tensor: Tensor): Pointer =>
  (tensor?.type === 'string' ? writeStrings : writeTensor)(runtime, tensor);

function writeItems(runtime: Runtime, type: number, items: readonly Tensor[]): Pointer {
  const block = runtime.allocate(4 * items.length + 4);
  const written: Pointer[] = [];
  try {
    for (const item of items) written.push(writeAnyTensor(runtime, item));
    runtime.heap.words.set(written, block >>> 2);
    return createTensor(runtime, type, [items.length], block);
  } finally {
    for (const item of written) runtime.c.dn_tensor_release(item);
    runtime.c.free(block);
  }
}

function toVector(code: number, elements: Iterable<Element>): Tensor {
  const type = TYPE_BY_CODE.get(code)?.name ?? 'string';
  const list = [...elements];
  const wrong = list.find((element) => !(type === 'string' ? /^s/ : /^(num|big)/).test(typeof element));
  if (wrong !== undefined || list.includes(wrong as never))
    throw new Error(`the map has a ${typeof wrong} where the model takes ${type}`);
  return new Tensor(type as 'string', (type.startsWith('float') ? list.map(Number) : list) as string[]);
}

/** Returns a `dn_tensor` for the caller to release, or null for null. A map takes its types from the port. */
export function writeValue(runtime: Runtime, value: Value, port?: Port): Pointer {
  if (value === null) return 0;
  if (port?.metadata.type !== ('map' as string)) {
    return Array.isArray(value)
      ? writeItems(runtime, SEQUENCE, value as Tensor[])
      : writeAnyTensor(runtime, value as Tensor);
  }
  if (classOf(value) !== 'Map') throw new Error('expected a Map');
  const [map, { keyType, itemType }] = [value as Map<Element, Element>, port as Port];
  return writeItems(runtime, MAPPING, [toVector(keyType, map.keys()), toVector(itemType, map.values())]);
}

/** Equal strings have one number, and are decoded once. */
function readStrings(runtime: Runtime, tensor: Pointer, dims: number[], count: number): Tensor {
  const first = runtime.c.dn_tensor_data(tensor) >>> 2;
  const known = new Map<number, string>();
  const data = Array.from(runtime.heap.words.subarray(first, first + count), (number, index) => {
    if (!known.has(number)) known.set(number, runtime.string(runtime.c.dn_tensor_string(tensor, index)));
    return known.get(number) as string;
  });
  return new Tensor('string', data, dims);
}

function toMaps([keys, values]: Tensor[]): Value {
  const [labels, { data, dims }] = [[...(keys as Tensor).data], values as Tensor];
  const toMap = (row: number) =>
    new Map(labels.map((key, i) => [key, (data as NumericArray)[row * labels.length + i] as Element]));
  return dims.length === 1 ? toMap(0) : Array.from({ length: dims[0] as number }, (_, row) => toMap(row));
}

export const holdsNumbers = (runtime: Runtime, tensor: Pointer): boolean =>
  TYPE_BY_CODE.has(runtime.c.dn_tensor_type(tensor));

/** Gives a value that is not a tensor of numbers, or copies its strings into the caller's tensor. */
export function intoTarget(value: Value, target?: Tensor | null): Value {
  if (!target) return value;
  const { type, dims, data } = (value ?? {}) as Tensor;
  if (!type) throw new Error('it is not a tensor, so it cannot fill one');
  checkTarget({ type: { name: type }, dims }, target);
  Object.assign(target.data, data);
  return target;
}

/** The API's types know only tensors, as onnxruntime-web's do. */
export function readValue(runtime: Runtime, tensor: Pointer, target?: Tensor | null): Tensor {
  if (holdsNumbers(runtime, tensor)) return readTensor(runtime, tensor, target);
  const { c } = runtime;
  const type = c.dn_tensor_type(tensor);
  const dims = runtime.readDims(c.dn_tensor_dims(tensor), c.dn_tensor_rank(tensor));
  const count = checkedCount({ dims } as never);
  if (type === STRING) return intoTarget(readStrings(runtime, tensor, dims, count), target) as Tensor;
  const items = Array.from({ length: count }, (_, i) =>
    readValue(runtime, runtime.word(c.dn_tensor_data(tensor) + 4 * i)),
  );
  return intoTarget(type === NOTHING ? null : type === MAPPING ? toMaps(items) : items, target) as Tensor;
}
