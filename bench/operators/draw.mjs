// Seeded tensors for the catalogue. A tensor is fed at each run, unless it is marked as a weight.

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

let state = 1;

export function reseed() {
  state = 1;
}

/** Marsaglia's xorshift, in [0, 1). */
export function random() {
  state ^= state << 13;
  state ^= state >>> 17;
  state ^= state << 5;
  return (state >>> 0) / 2 ** 32;
}

export function tensor(type, dims, element) {
  const data = new ARRAYS[type](dims.reduce((a, b) => a * b, 1));
  for (let i = 0; i < data.length; i++) data[i] = type === 'int64' ? BigInt(element(i)) : element(i);
  return { type, dims, data };
}

export const weight = (made) => ({ ...made, isWeight: true });

export const between = (low, high, ...dims) => tensor('float32', dims, () => low + (high - low) * random());
export const reals = (...dims) => between(-1, 1, ...dims);
export const positive = (...dims) => between(0.1, 0.9, ...dims);
export const below = (type, end, ...dims) => tensor(type, dims, () => Math.floor(end * random()));
export const bools = (share, ...dims) => tensor('bool', dims, () => Number(random() < share));

export const w = (...dims) => weight(reals(...dims));
export const scalar = (type, value) => weight(tensor(type, [], () => value));
export const ints = (...values) => weight(tensor('int64', [values.length], (i) => values[i]));
export const floats = (...values) => weight(tensor('float32', [values.length], (i) => values[i]));

/** [count, 4] of corners within `side`. `size` gives each box's width and height. */
export function boxes(count, side, size) {
  const corners = Array.from({ length: count }, (_, i) => {
    const [width, height] = [size(i), size(i)];
    const [x, y] = [(side - width) * random(), (side - height) * random()];
    return [x, y, x + width, y + height];
  }).flat();
  return tensor('float32', [count, 4], (i) => corners[i]);
}
