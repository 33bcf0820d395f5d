// Seeded tensors, the same as those of references.py. Runs in Node and in pages.

/** Numbers from 0 up to 1. */
export function shares(count, seed) {
  let state = seed;
  return Array.from({ length: count }, () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (state >>> 8) / 2 ** 24;
  });
}

export const countOf = (dims) => dims.reduce((count, size) => count * size, 1);

const KINDS = {
  real: ['float32', (share) => 2 * share - 1],
  flag: ['float32', (share) => Number(share < 0.5)],
  token: ['int64', (share) => Math.floor(11 * share)],
};

export function sample({ Tensor }, kind, dims, seed) {
  const [type, convert] = KINDS[kind];
  return new Tensor(type, shares(countOf(dims), seed).map(convert), dims);
}

/** The arguments of a curve's step. */
export function batchOf(dunlin, curve, step) {
  const { input, ...labels } = Object.fromEntries(
    Object.entries(curve.batch).map(([role, form], place) => [
      role,
      sample(dunlin, ...form, 1000 * (step % 2) + 100 * place),
    ]),
  );
  return [{ input }, labels];
}
