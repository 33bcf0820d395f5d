// Tensors on their way between the page and the proxy's worker.
import type { Tensor } from 'onnxruntime-common';
import { type ElementType, TYPE_BY_NAME } from '../base/types.js';
import { checkedData, typeOf } from '../wasm/tensors.js';

export interface SerialisedTensor {
  type: string;
  dims: readonly number[];
  buffer: ArrayBuffer;
}

/** It holds a copy, so that the caller's buffer is never detached. */
export function serialise(feed: Tensor): SerialisedTensor {
  const { buffer, byteOffset, byteLength } = checkedData(feed, typeOf(feed));
  return { type: feed.type, dims: feed.dims, buffer: new Uint8Array(buffer, byteOffset, byteLength).slice().buffer };
}

/** It gives only what a feed needs: a type, dims and data. */
export function deserialise({ type, dims, buffer }: SerialisedTensor): Tensor {
  const { array } = TYPE_BY_NAME.get(type) as ElementType;
  return { type, dims, data: new array(buffer, 0, buffer.byteLength / array.BYTES_PER_ELEMENT) } as Tensor;
}
