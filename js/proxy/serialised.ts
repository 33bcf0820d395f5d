// Values on their way between the page and the proxy's worker.
import { Tensor } from 'onnxruntime-common';
import { classOf } from '../base/sources.js';
import { type ElementType, type NumericArray, TYPE_BY_NAME } from '../base/types.js';
import { checkedData, fromStored, typeOf } from '../wasm/tensors.js';
import { checkedStrings, intoTarget } from '../wasm/values.js';

/** Numbers go in a buffer, which is handed over. Strings, maps and null go as they are, and a sequence as an array. */
export interface SerialisedTensor {
  type: string;
  dims: readonly number[];
  buffer?: ArrayBuffer;
  data?: string[];
}

/** Changes each tensor in a value, which is typed as one tensor, as in the API. */
function eachTensor<From, To>(value: From, change: (tensor: From) => To): To {
  if (Array.isArray(value)) return value.map((item) => (classOf(item) === 'Map' ? item : change(item))) as To;
  return value === null || classOf(value) === 'Map' ? (value as unknown as To) : change(value);
}

/** It holds a copy unless the value `isSpare`, so that a caller's buffer is never detached. */
export const serialise = (value: Tensor, isSpare = false): SerialisedTensor =>
  eachTensor(value, (tensor) => {
    const { type, dims } = tensor ?? {};
    if (type === 'string') return { type, dims, data: checkedStrings(tensor) };
    const { buffer, byteOffset, byteLength } = checkedData(tensor, typeOf(tensor));
    const bytes = new Uint8Array(buffer as ArrayBuffer, byteOffset, byteLength);
    return { type, dims, buffer: (isSpare ? bytes : bytes.slice()).buffer };
  });

/** It gives only what a feed needs: a type, dims and data. */
export const deserialise = (value: SerialisedTensor): Tensor =>
  eachTensor(value, ({ type, dims, buffer, data }) => {
    const { array } = TYPE_BY_NAME.get(type) ?? ({} as ElementType);
    return {
      type,
      dims,
      data: buffer ? new array(buffer, 0, buffer.byteLength / array.BYTES_PER_ELEMENT) : data,
    } as Tensor;
  });

/** Makes an output, or fills the caller's tensor. */
export function toOutput(value: SerialisedTensor, target?: Tensor | null): Tensor {
  const make = (tensor: Tensor, into?: Tensor | null): Tensor =>
    tensor.type === 'string'
      ? new Tensor('string', tensor.data as string[], tensor.dims)
      : fromStored({ type: typeOf(tensor), dims: [...tensor.dims] }, tensor.data as NumericArray, into);
  const plain = deserialise(value);
  return value?.buffer ? make(plain, target) : (intoTarget(eachTensor(plain, make), target) as Tensor);
}
