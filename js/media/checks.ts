// Checks of options. Each gives the value back.

export function oneOf<T extends string>(name: string, value: T, choices: readonly T[]): T {
  if (choices.includes(value)) return value;
  throw new RangeError(`${name} must be one of ${choices.join(', ')}, not ${String(value)}`);
}

export function wholeNumber(name: string, value: number): number {
  if (Number.isInteger(value) && value > 0) return value;
  throw new RangeError(`${name} must be a whole number above 0, not ${String(value)}`);
}

/** One value serves every channel. */
export function perChannel<T>(name: string, values: readonly T[], channels: number): readonly T[] {
  if (values.length === channels) return values;
  if (values.length === 1) return Array(channels).fill(values[0]);
  throw new RangeError(`${name} has ${values.length} values, for ${channels} channel(s)`);
}

export function numbersPerChannel(
  name: string,
  value: number | readonly number[],
  channels: number,
): readonly number[] {
  const values = [value].flat();
  if (values.every(Number.isFinite)) return perChannel(name, values, channels);
  throw new RangeError(`${name} must be a number, or one for each channel`);
}
