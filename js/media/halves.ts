// Half floats, as their bits.

const real = new Float32Array(1);
const word = new Uint32Array(real.buffer);

/** Rounds to the nearest, and a tie to the even one. */
export function toHalf(value: number): number {
  real[0] = value;
  const [sign, magnitude] = [((word[0] as number) >>> 16) & 0x8000, (word[0] as number) & 0x7fffffff];
  if (Number.isNaN(value)) return 0x7e00;
  if (Math.abs(real[0]) >= 65520) return sign | 0x7c00;
  if (Math.abs(real[0]) >= 2 ** -14) return sign | ((magnitude - 0x38000000 + 0xfff + ((magnitude >>> 13) & 1)) >>> 13);
  // Beside 0.5 a float32's last bit is worth 2^-24, which is a subnormal half's step.
  real[0] = Math.abs(real[0]) + 0.5;
  return sign | ((word[0] as number) - 0x3f000000);
}

export function fromHalf(bits: number): number {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  return sign * (exponent ? 2 ** (exponent - 15) * (1 + fraction) : 2 ** -14 * fraction);
}
