// Inputs and expected outputs of cases, and how near an answer must come. Runs in browsers and in Node.

// By ONNX's type number.
const TYPES = {
  1: ['float32', Float32Array],
  2: ['uint8', Uint8Array],
  3: ['int8', Int8Array],
  4: ['uint16', Uint16Array],
  5: ['int16', Int16Array],
  6: ['int32', Int32Array],
  7: ['int64', BigInt64Array],
  8: ['string'],
  9: ['bool', Uint8Array],
  10: ['float16', Uint16Array],
  11: ['float64', Float64Array],
  12: ['uint32', Uint32Array],
  13: ['uint64', BigUint64Array],
  16: ['bfloat16', Uint16Array],
  17: ['float8e4m3fn', Uint8Array],
  18: ['float8e4m3fnuz', Uint8Array],
  19: ['float8e5m2', Uint8Array],
  20: ['float8e5m2fnuz', Uint8Array],
  21: ['uint4', Uint8Array],
  22: ['int4', Uint8Array],
  23: ['float4e2m1', Uint8Array],
  24: ['float8e8m0', Uint8Array],
  25: ['uint2', Uint8Array],
  26: ['int2', Int8Array],
  125: ['sequence'],
  126: ['map'],
  127: ['nothing'],
};
const [DIMS_TAG, TYPE_TAG, NAME_TAG, RAW_DATA_TAG] = [1 << 3, 2 << 3, (8 << 3) | 2, (9 << 3) | 2];
const [STRING_TAG, ITEM_TAG] = [(6 << 3) | 2, (100 << 3) | 2];

/** Reads a TensorProto as tests/cases/layout.py writes it, as `{ name, type, dims, data }`. */
export function parseSample(bytes) {
  let at = 0;
  const varint = () => {
    const byte = bytes[at++];
    return byte >= 128 ? byte - 128 + 128 * varint() : byte;
  };
  const take = (length) => {
    at += length;
    return new Uint8Array(bytes.subarray(at - length, at)).buffer;
  };
  const sample = { dims: [], data: [] };
  let Elements;
  while (at < bytes.length) {
    const [tag, value] = [varint(), varint()];
    if (tag === DIMS_TAG) sample.dims.push(value);
    else if (tag === TYPE_TAG) [sample.type, Elements] = TYPES[value];
    else if (tag === NAME_TAG) sample.name = new TextDecoder().decode(take(value));
    else if (tag === RAW_DATA_TAG) sample.data = new Elements(take(value));
    else if (tag === STRING_TAG) sample.data.push(new TextDecoder('utf-8', { ignoreBOM: true }).decode(take(value)));
    else if (tag === ITEM_TAG) sample.data.push(parseSample(new Uint8Array(take(value))));
    else throw new Error(`unexpected tag ${tag} in a TensorProto`);
  }
  return sample;
}

/** A sample in the form that the package takes and gives. */
export function toValue(ort, { type, dims, data }) {
  if (type === 'nothing') return null;
  if (type === 'sequence') return data.map((item) => toValue(ort, item));
  if (/^(bfloat16|float[48]e|u?int2)/.test(type)) return { type, dims, data }; // which Tensor does not know
  if (type !== 'map') return new ort.Tensor(type, data, dims);
  const [keys, values] = data;
  const toMap = (row) => new Map(Array.from(keys.data, (key, i) => [key, values.data[row * keys.data.length + i]]));
  return values.dims.length === 1 ? toMap(0) : Array.from({ length: values.dims[0] }, (_, row) => toMap(row));
}

/** The tensors in any value, after one that tells its form, so that two values can be compared part by part. */
export function partsOf(value) {
  const form = (type, length) => ({ type, dims: [length], data: [] });
  if (value === null) return [form('nothing', 0)];
  if (Array.isArray(value)) return [form('sequence', value.length), ...value.flatMap(partsOf)];
  if (!(value instanceof Map)) return [value];
  const column = (type, data) => ({ type, dims: [value.size], data: [...data] });
  return [column('keys', value.keys()), column('floats of a map', value.values())];
}

function fromHalf(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

/** The types of a byte or less are compared by their bits. */
function numbers({ type, data }) {
  if (type === 'float8e4m3fn') return data.map((bits) => (bits === 0xff ? 0x7f : bits)); // both are NaN
  if (type === 'bfloat16') return new Float32Array(Uint32Array.from(data, (bits) => bits << 16).buffer);
  return type === 'float16' && data instanceof Uint16Array ? Array.from(data, fromHalf) : data;
}

/** Leaves out the expected NaNs and infinities. */
export function relativeL2(actual, expected) {
  let [error, norm] = [0, 0];
  expected.forEach((wanted, i) => {
    if (!Number.isFinite(wanted)) return;
    error += (actual[i] - wanted) ** 2;
    norm += wanted ** 2;
  });
  return error === 0 ? 0 : Math.sqrt(error / norm);
}

/** The mismatch in words, if there is one. */
export function shapeMismatch(actual, expected) {
  const [got, wanted] = [actual, expected].map(({ type, dims, data }) => `${type} [${dims}] (${data.length})`);
  return got === wanted ? undefined : `is ${got}, expected ${wanted}`;
}

/** Likewise. `tolerance` is the text of a tolerance.txt. */
export function valueMismatch(actual, expected, tolerance) {
  const [kind, ...limits] = tolerance.trim().split(' ');
  const [relative, absolute] = limits.map(Number);
  const [got, wanted] = [numbers(actual), numbers(expected)];
  const isFloat = /^b?float(16|32|64|s)/.test(expected.type);
  const right = (value, i) => {
    if (!isFloat || !Number.isFinite(value)) return Object.is(got[i], value);
    return kind === 'l2' || Math.abs(got[i] - value) <= absolute + relative * Math.abs(value);
  };
  const first = wanted.findIndex((value, i) => !right(value, i));
  if (first >= 0) return `differs: [${first}] is ${got[first]}, expected ${wanted[first]}`;
  const error = isFloat && kind === 'l2' ? relativeL2(got, wanted) : 0;
  return error <= relative ? undefined : `has a relative L2 error of ${error.toPrecision(3)}`;
}

export function argmax(values) {
  let best = 0;
  for (let i = 1; i < values.length; i++) if (values[i] > values[best]) best = i;
  return best;
}
