// Copies tensors between JavaScript and the core.
import { Tensor } from 'onnxruntime-common';
import { classOf } from '../base/sources.js';
import {
  type ElementType,
  type NumericArray,
  packNibbles,
  TYPE_BY_CODE,
  TYPE_BY_NAME,
  unpackNibbles,
} from '../base/types.js';
import { MAX_RANK, type Pointer } from './abi.js';
import type { Runtime } from './runtime.js';

function elementCount(dims: readonly number[]): number {
  let count = 1;
  for (const size of dims) count *= Number.isSafeInteger(size) && size >= 0 ? size : Number.NaN;
  return count;
}

export function typeOf(tensor: Tensor): ElementType {
  const type = TYPE_BY_NAME.get(tensor?.type);
  if (type) return type;
  const isTensor = typeof tensor?.type === 'string';
  throw new Error(isTensor ? `the type "${tensor.type}" is not supported` : 'expected a tensor: a type, dims and data');
}

/** How many elements a caller's tensor has, once its dims are known to be sound. */
export function checkedCount({ dims }: Tensor): number {
  const count = Array.isArray(dims) ? elementCount(dims) : Number.NaN;
  if (Number.isNaN(count)) throw new Error(`dims must be a list of whole numbers, none negative, not [${dims}]`);
  if (dims.length > MAX_RANK) throw new Error(`rank ${dims.length} is above the limit of ${MAX_RANK}`);
  return count;
}

/** A caller's data as a `type.array`, once it is known to agree with the type and dims. Any class of tensor will do. */
export function checkedData(tensor: Tensor, type: ElementType): NumericArray {
  const count = checkedCount(tensor);
  if (tensor.location === 'gpu-buffer') throw new Error('it is on a GPU, and this session is not: call its getData()');
  const { dims, data } = tensor;
  const kind = classOf(data);
  const isAlias =
    kind === 'Float16Array' ? type.name === 'float16' : kind === 'Uint8ClampedArray' && type.name === 'uint8';
  if (kind !== type.array.name && !isAlias) {
    throw new Error(`${type.name} data must be a ${type.array.name}, not ${kind ?? data?.constructor?.name}`);
  }
  const array = data as NumericArray;
  const length = type.packed ? Math.ceil(count / 2) : count;
  if (array.length !== length) throw new Error(`dims [${dims}] need a data length of ${length}, not ${array.length}`);
  return isAlias ? new type.array(array.buffer as ArrayBuffer, array.byteOffset, length) : array;
}

/** The elements of a `dn_tensor`, in place. */
function view(runtime: Runtime, tensor: Pointer, type: ElementType, count: number): NumericArray {
  const address = count ? runtime.c.dn_tensor_data(tensor) >>> 0 : 0;
  return new type.array(runtime.heap.buffer, address, count);
}

/** Both arrays are of one class, which TypeScript cannot see. */
function copy(from: NumericArray, to: NumericArray): void {
  (to as Uint8Array).set(from as Uint8Array);
}

/** As `dn_tensor_create`. */
export function createTensor(runtime: Runtime, type: number, dims: readonly number[], data: Pointer = 0): Pointer {
  const { c, engine, shape, result, error } = runtime;
  runtime.writeDims(dims);
  return runtime.take(c.dn_tensor_create(engine, type, dims.length, shape, data, result, error));
}

/** Returns a `dn_tensor` for the caller to release. */
export function writeTensor(runtime: Runtime, feed: Tensor): Pointer {
  const type = typeOf(feed);
  const data = checkedData(feed, type);
  const tensor = createTensor(runtime, type.code, feed.dims);
  fillTensor(runtime, tensor, feed, data);
  return tensor;
}

/** Likewise for an input that is read in parts. */
export function declareTensor(runtime: Runtime, feed: Tensor): Pointer {
  const { c, engine, shape, result, error } = runtime;
  const { code } = typeOf(feed);
  checkedCount(feed);
  runtime.writeDims(feed.dims);
  return runtime.take(c.dn_tensor_declare(engine, code, feed.dims.length, shape, result, error));
}

/** The `dn_tensor` has the feed's type and shape. */
export function fillTensor(
  runtime: Runtime,
  tensor: Pointer,
  feed: Tensor,
  data = checkedData(feed, typeOf(feed)),
): void {
  const type = typeOf(feed);
  const elements = view(runtime, tensor, type, elementCount(feed.dims));
  if (type.packed) unpackNibbles(data as Uint8Array, elements as Uint8Array, type.name === 'int4');
  else copy(data, elements);
}

export interface Form {
  type: ElementType;
  dims: number[];
  count: number;
}

export function formOf(runtime: Runtime, tensor: Pointer): Form {
  const { c } = runtime;
  const dims = runtime.readDims(c.dn_tensor_dims(tensor), c.dn_tensor_rank(tensor));
  return { type: TYPE_BY_CODE.get(c.dn_tensor_type(tensor)) as ElementType, dims, count: elementCount(dims) };
}

export function checkTarget({ type, dims }: { type: { name: string }; dims: readonly number[] }, target: Tensor): void {
  if (target.type === type.name && String(target.dims) === String(dims)) return;
  throw new Error(`the result is ${type.name} [${dims}], but the tensor given is ${target.type} [${target.dims}]`);
}

/** Copies elements into `target`, which must have their type and shape, or else makes them a new tensor's. */
export function toTensor(form: Form, elements: NumericArray, target?: Tensor | null): Tensor {
  return fromStored(form, form.type.packed ? packNibbles(elements as Uint8Array) : elements, target);
}

/** The same for data that is already as JavaScript stores it. */
export function fromStored(form: Omit<Form, 'count'>, data: NumericArray, target?: Tensor | null): Tensor {
  const { type, dims } = form;
  if (!target) {
    const output = new Tensor(type.storedAs ?? (type.name as Tensor.Type), data, dims);
    return type.storedAs ? Object.assign(output, { type: type.name }) : output;
  }
  checkTarget(form, target);
  copy(data, checkedData(target, type));
  return target;
}

/** The same for the elements of a `dn_tensor`, which it copies. */
export function readTensor(runtime: Runtime, tensor: Pointer, target?: Tensor | null): Tensor {
  const form = formOf(runtime, tensor);
  const elements = view(runtime, tensor, form.type, form.count);
  return toTensor(form, target ? elements : elements.slice(), target);
}
