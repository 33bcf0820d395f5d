// Small things that the example pages share.

/**
 * The element with this id, which must be of this class.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} [kind]
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`the page has no suitable #${id}`);
  return /** @type {T} */ (found);
}

/**
 * A new element. Strings among the children stay text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

/**
 * Shows a message, or an error, in a status line.
 * @param {HTMLElement} line
 * @param {unknown} news
 */
export function report(line, news) {
  line.classList.toggle('error', news instanceof Error);
  line.textContent = news instanceof Error ? news.message : String(news);
}

/** @param {number} time in milliseconds */
export const formatTime = (time) => `${time.toFixed(time < 10 ? 2 : time < 100 ? 1 : 0)} ms`;

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
