// Writes small ONNX models, in Node and in pages. The field numbers are those of onnx.proto.
//
//     model({
//       inputs: { x: ['float32', ['batch', 3]] },          // a shape of null, or none, declares no rank
//       outputs: { y: ['float32'] },
//       weights: { w: { type: 'float32', dims: [3], data: Float32Array.of(1, 2, 3) } },
//       nodes: [node('Add', ['x', 'w'], ['y'])],
//     })

// biome-ignore format: one name for each number of TensorProto.DataType
const TYPES = [
  'undefined', 'float32', 'uint8', 'int8', 'uint16', 'int16', 'int32', 'int64', 'string', 'bool', 'float16', 'float64',
  'uint32', 'uint64', 'complex64', 'complex128', 'bfloat16', 'float8e4m3fn', 'float8e4m3fnuz', 'float8e5m2',
  'float8e5m2fnuz', 'uint4', 'int4', 'float4e2m1', 'float8e8m0', 'uint2', 'int2', 'float6e2m3', 'float6e3m2',
];

export const typeCode = (name) => TYPES.indexOf(name);
export const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** Joins nested lists of bytes. */
function join(...parts) {
  const pieces = parts.flat(Infinity).filter(Boolean);
  const joined = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    joined.set(piece, offset);
    offset += piece.length;
  }
  return joined;
}

function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Uint8Array.of(...bytes, Number(rest));
}

const int = (field, value) => [varint(field << 3), varint(value)];
const float = (field, value) => [varint((field << 3) | 5), bytesOf(Float32Array.of(value))];
const text = (field, value) => message(field, new TextEncoder().encode(value));

function message(field, ...parts) {
  const body = join(parts);
  return [varint((field << 3) | 2), varint(body.length), body];
}

/** A tensor has `data`, or else `external: { location, offset, length }`. */
function tensor(field, name, { type, dims, data, external }) {
  const entry = ([key, value]) => message(13, text(1, key), text(2, String(value)));
  const content = external
    ? [Object.entries(external).map(entry), int(14, 1)]
    : type === 'string'
      ? data.map((each) => text(6, each))
      : message(9, bytesOf(data));
  const shape = dims.map((size) => int(1, size));
  return message(field, shape, int(2, typeCode(type)), text(8, name), content);
}

/** A type is a name, or `{ sequence: type }`, `{ optional: type }` or `{ map: [keys, values] }`. */
function typeProto(type, shape) {
  if (type.sequence) return message(4, message(1, typeProto(type.sequence)));
  if (type.optional) return message(9, message(1, typeProto(type.optional)));
  if (type.map) return message(5, int(1, typeCode(type.map[0])), message(2, typeProto(type.map[1])));
  const dim = (size) => message(1, typeof size === 'number' ? int(1, size) : size && text(2, size));
  return message(1, int(1, typeCode(type)), shape && message(2, shape.map(dim)));
}

const port = (field, [name, [type, shape]]) => message(field, text(1, name), message(2, typeProto(type, shape)));

function attribute([name, value]) {
  const typed = (type, content) => message(5, text(1, name), content, int(20, type));
  const ints = () => value.map((item) => int(8, item));
  if (typeof value === 'number') return typed(2, int(3, value));
  if (typeof value === 'string') return typed(3, text(4, value));
  if (typeof value[0] === 'string')
    return typed(
      8,
      value.map((item) => text(9, item)),
    );
  if (value.floats) return typed(6, message(7, bytesOf(Float32Array.from(value.floats))));
  if (Array.isArray(value)) return typed(7, ints());
  if ('nodes' in value) return typed(5, graph(6, value));
  return 'float' in value ? typed(1, float(2, value.float)) : typed(4, tensor(5, '', value));
}

/** An attribute is an integer, a string, a list of either, `{ float }`, `{ floats }`, a tensor or a graph. `op` may be "domain.Op". */
export function node(op, inputs, outputs, attributes = {}) {
  const dot = op.lastIndexOf('.');
  const names = [inputs.map((name) => text(1, name)), outputs.map((name) => text(2, name))];
  const type = [text(4, op.slice(dot + 1)), dot > 0 && text(7, op.slice(0, dot))];
  return message(1, names, type, Object.entries(attributes).map(attribute));
}

function graph(field, { inputs = {}, outputs, weights = {}, nodes }) {
  return message(
    field,
    nodes,
    text(2, 'test'),
    Object.entries(weights).map(([name, weight]) => tensor(5, name, weight)),
    Object.entries(inputs).map((entry) => port(11, entry)),
    Object.entries(outputs).map((entry) => port(12, entry)),
  );
}

export function model({ opset = 21, irVersion = 10, domains = [], ...main }) {
  const imports = domains.map((domain) => message(8, text(1, domain), int(2, 1)));
  return join(int(1, irVersion), graph(7, main), message(8, text(1, ''), int(2, opset)), imports);
}

/** The model with one more entry of `metadata_props`. Protobuf lets a field be appended. */
export const withMetadata = (bytes, key, value) => join(bytes, message(14, text(1, key), text(2, value)));
