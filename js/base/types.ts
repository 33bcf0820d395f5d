// Element types, and how JavaScript stores each.

export type NumericArray = Exclude<import('onnxruntime-common').Tensor.DataType, string[]>;

export interface ElementType {
  readonly name: string;
  /** Its `dn_type`. */
  readonly code: number;
  readonly array: {
    new (buffer: ArrayBuffer, byteOffset: number, length: number): NumericArray;
    readonly name: string;
    readonly BYTES_PER_ELEMENT: number;
  };
  /** For a type that `Tensor` does not know, the one that it is built as. */
  readonly storedAs?: 'uint8' | 'int8' | 'uint16';
  /** Two elements to a byte in JavaScript, the first in the low half. The core gives each a byte. */
  readonly packed?: true;
}

const TYPES: readonly ElementType[] = [
  { name: 'float32', code: 1, array: Float32Array },
  { name: 'uint8', code: 2, array: Uint8Array },
  { name: 'int8', code: 3, array: Int8Array },
  { name: 'uint16', code: 4, array: Uint16Array },
  { name: 'int16', code: 5, array: Int16Array },
  { name: 'int32', code: 6, array: Int32Array },
  { name: 'int64', code: 7, array: BigInt64Array },
  { name: 'bool', code: 9, array: Uint8Array },
  { name: 'float16', code: 10, array: Uint16Array },
  { name: 'float64', code: 11, array: Float64Array },
  { name: 'uint32', code: 12, array: Uint32Array },
  { name: 'uint64', code: 13, array: BigUint64Array },
  { name: 'bfloat16', code: 16, array: Uint16Array, storedAs: 'uint16' },
  { name: 'float8e4m3fn', code: 17, array: Uint8Array, storedAs: 'uint8' },
  { name: 'float8e4m3fnuz', code: 18, array: Uint8Array, storedAs: 'uint8' },
  { name: 'float8e5m2', code: 19, array: Uint8Array, storedAs: 'uint8' },
  { name: 'float8e5m2fnuz', code: 20, array: Uint8Array, storedAs: 'uint8' },
  { name: 'uint4', code: 21, array: Uint8Array, packed: true },
  { name: 'int4', code: 22, array: Uint8Array, packed: true },
  { name: 'float4e2m1', code: 23, array: Uint8Array, storedAs: 'uint8' },
  { name: 'float8e8m0', code: 24, array: Uint8Array, storedAs: 'uint8' },
  { name: 'uint2', code: 25, array: Uint8Array, storedAs: 'uint8' },
  { name: 'int2', code: 26, array: Int8Array, storedAs: 'int8' },
  { name: 'float6e2m3', code: 27, array: Uint8Array, storedAs: 'uint8' },
  { name: 'float6e3m2', code: 28, array: Uint8Array, storedAs: 'uint8' },
];

/** The `dn_type`s that are not numbers. */
export const [STRING, SEQUENCE, MAPPING, NOTHING] = [8, 125, 126, 127];

export const TYPE_BY_NAME: ReadonlyMap<string, ElementType> = new Map(TYPES.map((type) => [type.name, type]));
export const TYPE_BY_CODE: ReadonlyMap<number, ElementType> = new Map(TYPES.map((type) => [type.code, type]));

export function unpackNibbles(packed: Uint8Array, elements: Uint8Array, signed: boolean): void {
  for (let i = 0; i < elements.length; i++) {
    const nibble = ((packed[i >>> 1] as number) >> (4 * (i & 1))) & 15;
    elements[i] = signed ? (nibble ^ 8) - 8 : nibble;
  }
}

export function packNibbles(elements: Uint8Array): Uint8Array {
  const packed = new Uint8Array(Math.ceil(elements.length / 2));
  return packed.map((_, i) => ((elements[2 * i] as number) & 15) | ((elements[2 * i + 1] ?? 0) << 4));
}
