// The two edits that this page makes to an .onnx file: its metadata, and the sizes that it declares.
import { pbf } from './libraries.js';

/** The numbers of the fields in onnx.proto. */
const MODEL = { graph: 7, metadata: 14 };
const GRAPH = { input: 11, output: 12, valueInfo: 13 };
const ENTRY = { key: 1, value: 2 };
const DIMENSION = { name: 2 };
/** From a port through its type and its tensor type. A shape's only field is its list of dimensions. */
const PATH_TO_SHAPE = [2, 1, 2];
const SHAPE = { dimension: 1 };
const LENGTH_DELIMITED = 2;

/** @typedef {{ number: number, bytes: Uint8Array, body: Uint8Array }} Field `bytes` has the tag too. */

/** @param {Uint8Array} message */
function fieldsOf(message) {
  const reader = new pbf.PbfReader(message);
  /** @type {Field[]} */
  const fields = [];
  for (let start = 0; start < message.length; start = reader.pos) {
    const number = reader.nextField();
    let body = message.subarray(0, 0);
    if (reader.type === LENGTH_DELIMITED) body = reader.readBytes();
    else reader.skip(reader.type);
    fields.push({ number, body, bytes: message.subarray(start, reader.pos) });
  }
  return fields;
}

/** @type {(number: number, body: Uint8Array | string) => Field} */
function field(number, content) {
  const body = typeof content === 'string' ? new TextEncoder().encode(content) : content;
  const writer = new pbf.PbfWriter();
  writer.writeBytesField(number, body);
  return { number, body, bytes: writer.finish() };
}

/** @param {Field[]} fields */
function messageOf(fields) {
  const message = new Uint8Array(fields.reduce((length, { bytes }) => length + bytes.length, 0));
  fields.reduce((offset, { bytes }) => {
    message.set(bytes, offset);
    return offset + bytes.length;
  }, 0);
  return message;
}

/**
 * Changes the fields of each message that the path of field numbers leads to.
 * @param {Uint8Array} message
 * @param {number[]} path
 * @param {(fields: Field[]) => Field[]} change
 * @returns {Uint8Array<ArrayBuffer>}
 */
function edit(message, [next, ...rest], change) {
  const fields = fieldsOf(message);
  if (next === undefined) return messageOf(change(fields));
  return messageOf(fields.map((old) => (old.number === next ? field(next, edit(old.body, rest, change)) : old)));
}

/** @type {(message: Uint8Array, number: number) => string} */
const textOf = (message, number) => new TextDecoder().decode(fieldsOf(message).find((f) => f.number === number)?.body);

/** @type {(key: string) => (field: Field) => boolean} */
const isEntry =
  (key) =>
  ({ number, body }) =>
    number === MODEL.metadata && textOf(body, ENTRY.key) === key;

/** @type {(model: Uint8Array, key: string) => string | undefined} */
export function readMetadata(model, key) {
  const entry = fieldsOf(model).findLast(isEntry(key));
  return entry && textOf(entry.body, ENTRY.value);
}

/**
 * Replaces the key's entry, or with no value removes it.
 * @type {(model: Uint8Array, key: string, value?: string) => Uint8Array<ArrayBuffer>}
 */
export function writeMetadata(model, key, value) {
  const entries = value ? [field(MODEL.metadata, messageOf([field(ENTRY.key, key), field(ENTRY.value, value)]))] : [];
  return edit(model, [], (fields) => [...fields.filter((old) => !isEntry(key)(old)), ...entries]);
}

/**
 * Frees the height and width of a model that was exported at one size. A convolutional network then runs at others.
 * @param {Uint8Array} model
 */
export function freeSizes(model) {
  /** @type {(prefix: string) => (dimensions: Field[]) => Field[]} */
  const free = (prefix) => (dimensions) => [
    ...dimensions.slice(0, -2),
    ...['height', 'width'].map((name) => field(SHAPE.dimension, field(DIMENSION.name, prefix + name).bytes)),
  ];
  const bare = edit(model, [MODEL.graph], (fields) => fields.filter(({ number }) => number !== GRAPH.valueInfo));
  const opened = editFirstPort(bare, GRAPH.input, free(''));
  return editFirstPort(opened, GRAPH.output, free('output_'));
}

/** @type {(model: Uint8Array, kind: number, change: (dimensions: Field[]) => Field[]) => Uint8Array<ArrayBuffer>} */
const editFirstPort = (model, kind, change) =>
  edit(model, [MODEL.graph], (fields) => {
    const first = fields.find(({ number }) => number === kind);
    return fields.map((old) => (old === first ? field(kind, edit(old.body, PATH_TO_SHAPE, change)) : old));
  });
