// NumPy's .npy files.
import type { Tensor } from 'onnxruntime-common';
import { TYPE_BY_NAME } from '../base/types.js';

const MAGIC = Buffer.from('\x93NUMPY', 'latin1');
const HEADER_ALIGNMENT = 64;

// biome-ignore format: a row for each kind
const TYPES: Record<string, string> = {
  b1: 'bool',
  i1: 'int8', i2: 'int16', i4: 'int32', i8: 'int64',
  u1: 'uint8', u2: 'uint16', u4: 'uint32', u8: 'uint64',
  f2: 'float16', f4: 'float32', f8: 'float64',
};

export const isNpy = (file: Buffer): boolean => file.subarray(0, MAGIC.length).equals(MAGIC);

/** Where each element of a row-major array lies in one whose first axis is innermost. */
function fortranPlace(index: number, dims: readonly number[]): number {
  let [rest, place] = [index, 0];
  for (let axis = dims.length - 1; axis >= 0; axis--) {
    const size = dims[axis] as number;
    place = place * size + (rest % size);
    rest = Math.floor(rest / size);
  }
  return place;
}

export function readNpy(file: Buffer): Tensor {
  const lengthBytes = file[6] === 1 ? 2 : 4;
  const start = 8 + lengthBytes;
  const end = file.length < start ? start : start + file.readUIntLE(8, lengthBytes);
  const header = file.toString('latin1', start, end);
  const shape = /'shape': *\(([\d, L]*)\)/.exec(header)?.[1];
  if (shape === undefined) throw new Error('its header is damaged or cut off');
  const [, order, code = 'structured'] = /'descr': *'([<>|=])(\w+)'/.exec(header) ?? [];
  const type = TYPE_BY_NAME.get(TYPES[code] ?? '');
  if (!type) throw new Error(`its dtype, ${code}, is not a real number, an integer or a bool`);

  const dims = (shape.match(/\d+/g) ?? []).map(Number);
  if (!dims.every(Number.isSafeInteger)) throw new Error('its header is damaged: a size is too large');
  const [count, size] = [dims.reduce((product, each) => product * each, 1), type.array.BYTES_PER_ELEMENT];
  const stored = file.subarray(end);
  if (stored.length !== count * size)
    throw new Error(`${type.name} [${dims}] takes ${count * size} bytes, but the file has ${stored.length}`);
  const bytes = new Uint8Array(stored);
  const isFortran = /'fortran_order': *True/.test(header);
  for (let i = 0; i < count && (isFortran || order === '>'); i++) {
    const from = size * (isFortran ? fortranPlace(i, dims) : i);
    for (let k = 0; k < size; k++) bytes[i * size + k] = stored[from + (order === '>' ? size - 1 - k : k)] as number;
  }
  return { type: type.name, dims, data: new type.array(bytes.buffer, 0, count) } as unknown as Tensor;
}

export function writeNpy({ type, dims, data }: Tensor): Uint8Array {
  const code = Object.keys(TYPES).find((key) => TYPES[key] === type);
  if (type === 'string') throw new Error('strings cannot be written to a file: use --json');
  if (!code) throw new Error(`NumPy has no ${type}: use --format pb`);
  const shape = dims.length === 1 ? `${dims[0]},` : dims.join(', ');
  const fields = `{'descr': '${code.endsWith('1') ? '|' : '<'}${code}', 'fortran_order': False, 'shape': (${shape}), }`;
  const prefix = Buffer.concat([MAGIC, Uint8Array.of(1, 0, 0, 0)]);
  const length = HEADER_ALIGNMENT * Math.ceil((prefix.length + fields.length + 1) / HEADER_ALIGNMENT) - prefix.length;
  prefix.writeUInt16LE(length, 8);
  const { buffer, byteOffset, byteLength } = data as Uint8Array;
  return Buffer.concat([
    prefix,
    Buffer.from(`${fields.padEnd(length - 1)}\n`),
    new Uint8Array(buffer, byteOffset, byteLength),
  ]);
}
