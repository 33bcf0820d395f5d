// Checks of what a caller gives. Each error names the setting and its rule.

/** `rule` completes "must be". */
export function checkNumber(name: string, value: unknown, rule: string, holds: (value: number) => boolean): number {
  if (typeof value === 'number' && holds(value)) return value;
  throw new RangeError(`${name} must be ${rule}, not ${typeof value === 'string' ? `"${value}"` : value}`);
}

export const checkReal = (name: string, value: unknown): number =>
  checkNumber(name, value, 'a finite number from 0', (real) => real >= 0 && real < Infinity);

/** Infinity passes if it is the `most`. */
export function checkWhole(name: string, value: unknown, least: number, most = 2 ** 31 - 1): number {
  const rule = `a whole number from ${least}${(value as number) > most ? ` to ${most}` : ''}`;
  return checkNumber(name, value, rule, (whole) => Math.floor(whole) === whole && whole >= least && whole <= most);
}

/** Gives the value's place among the choices. */
export function checkChoice(name: string, value: unknown, choices: readonly unknown[]): number {
  if (choices.includes(value)) return choices.indexOf(value);
  throw new TypeError(`${name} must be one of ${JSON.stringify(choices)}, not ${JSON.stringify(value)}`);
}

/** Gives a `dn_precision`. */
export const checkPrecision = (value: unknown = 'auto'): number => checkChoice('precision', value, ['auto', 'exact']);

/** Gives 0 for none. */
export const checkMemoryLimit = (value: unknown = Infinity): number =>
  Math.ceil(
    checkNumber('memoryLimit', value, 'a positive number of bytes', (bytes) => bytes > 0) < 2 ** 50
      ? (value as number)
      : 0,
  );

export function checkKind(name: string, kind: string, isOfKind: unknown): void {
  if (!isOfKind) throw new TypeError(`${name} must be ${kind}`);
}

/** A misspelt setting would otherwise keep its default, and nobody would know. */
export function refuseRest(owner: string, rest: object): void {
  const [key] = Object.entries(rest).find(([, value]) => value !== undefined) ?? [];
  if (key) throw new TypeError(`${owner} has no "${key}"`);
}

/** The error for something that an `AbortSignal` has ended. */
export function cancellation(what: string, signal?: AbortSignal): Error {
  return Object.assign(new Error(`${what} was cancelled`, { cause: signal?.reason }), { name: 'AbortError' });
}

/** Throws if it has fired, or is no signal at all, as its controller is not. */
export function checkSignal(what: string, signal?: AbortSignal): void {
  checkKind('signal', 'an AbortSignal', !signal || signal.throwIfAborted);
  if (signal?.aborted) throw cancellation(what, signal);
}
