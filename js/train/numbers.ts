// Optional numbers as the core's options take them, where 0 asks for the default.
import { checkReal, checkWhole } from '../base/checks.js';

/** `DN_ZERO`. */
const ZERO = -1;

export const real = (name: string, value: unknown): number =>
  value === undefined ? 0 : checkReal(name, value) || ZERO;

export const whole = (name: string, value: unknown, least: number): number =>
  value === undefined ? 0 : checkWhole(name, value, least);
