// A model's names may hold anything, and must not steer the terminal that shows them.

/** Controls, line separators and marks of direction, but for the line feed. src/base/error.c has the same set. */
const UNPRINTABLE = /(?!\n)[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Escapes as JSON does, so JSON stays valid and keeps its meaning. */
export const printableLines = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

export const printable = (text: string): string => printableLines(text).replaceAll('\n', '\\u000a');

/** A name, or a list of them, for a message. */
export const quoted = (names: string | readonly string[]): string => printable(`${JSON.stringify(names)}`);
