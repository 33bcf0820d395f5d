// Cuts English into sentences, and says what is too much to translate.
import { formatCount } from '../page.js';

export const MOST_CHARACTERS = 2000;
/** T5-small loses its way in a longer sentence. */
const MOST_WORDS = 80;

const HAS_LETTER = /\p{L}/u;
/** Unicode's rules end a sentence at a title or an initial, since a capital follows. */
const ENDS_IN_TITLE = /\b(Mr|Mrs|Ms|Dr|Prof|St|[A-HJ-Z])\. +$/;

/** @param {string} text */
function segments(text) {
  /** @type {string[]} */
  const found = [];
  for (const { segment } of new Intl.Segmenter('en', { granularity: 'sentence' }).segment(text)) {
    const goesOn = ENDS_IN_TITLE.test(found.at(-1) ?? '');
    found.push((goesOn ? found.pop() : '') + segment);
  }
  return found;
}

/**
 * Each sentence, and the `rest` after it that stays as it is: spaces, line breaks, or a line with no words.
 * @param {string} text
 */
export const splitSentences = (text) =>
  segments(text.trim()).map((segment) => {
    const sentence = HAS_LETTER.test(segment) ? segment.trimEnd() : '';
    return { sentence: sentence.trimStart(), rest: segment.slice(sentence.length) };
  });

/**
 * Why the text cannot be translated, if it cannot.
 * @param {string} text
 */
export function checkText(text) {
  if (!HAS_LETTER.test(text)) return 'Type some English to translate.';
  if (text.length > MOST_CHARACTERS) {
    return `This page takes ${formatCount(MOST_CHARACTERS)} characters at a time, and this is ${formatCount(text.length)}.`;
  }
  const long = splitSentences(text).find(({ sentence }) => sentence.split(/\s+/).length > MOST_WORDS);
  return (
    long && `The sentence that starts "${long.sentence.slice(0, 30)}…" has more than ${MOST_WORDS} words. Split it.`
  );
}
