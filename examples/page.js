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
 * The engine's advice is for programmers, and names options that a visitor cannot set.
 * @type {[RegExp, string][]}
 */
const ADVICE_FOR_VISITORS = [
  [/: give that file in the externalData option/, ', which was not chosen with it'],
  [/no available backend found among the executionProviders (.*); try "auto"/s, 'this browser cannot use $1'],
];

/** @param {unknown} thrown */
export const asError = (thrown) => (thrown instanceof Error ? thrown : new Error(String(thrown)));

/** @param {Error} error */
export const explain = ({ message }) =>
  ADVICE_FOR_VISITORS.reduce((text, [advice, plain]) => text.replace(advice, plain), message);

/**
 * Shows a message, or an error, in a status line. An error is scrolled into view.
 * @param {HTMLElement} line
 * @param {unknown} news
 */
export function report(line, news) {
  line.classList.toggle('error', news instanceof Error);
  line.textContent = news instanceof Error ? explain(news) : String(news);
  if (news instanceof Error) line.scrollIntoView({ block: 'nearest' });
}

/**
 * Calls `use` with the files that are chosen, even if they are the same as last time.
 * @param {HTMLInputElement} input
 * @param {(files: File[]) => unknown} use
 */
export function onChoice(input, use) {
  input.onchange = () => {
    const files = Array.from(input.files ?? []);
    input.value = '';
    if (files.length) use(files);
  };
}

/**
 * Calls `use` with the files that are dropped anywhere on the page.
 * @param {(files: File[]) => unknown} use
 */
export function onDrop(use) {
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    if (event.dataTransfer?.files.length) use(Array.from(event.dataTransfer.files));
  };
}

/** @typedef {{ file: File, externalData: { path: string, data: File }[] }} ModelFiles */

/**
 * The one model among some files. The others may hold its external data.
 * @param {File[]} files
 * @returns {ModelFiles}
 */
export function findModel(files) {
  const models = files.length === 1 ? files : files.filter(isModel);
  const names = (models.length ? models : files).map(({ name }) => name).join(', ');
  if (!models.length) throw new Error(`None of these is an .onnx file: ${names}.`);
  if (models.length > 1) throw new Error(`Choose one model at a time. These are all models: ${names}.`);
  const others = files.filter((file) => file !== models[0]);
  return { file: models[0], externalData: others.map((data) => ({ path: data.name, data })) };
}

/** @param {File} file */
export const isModel = ({ name }) => /\.onnx$/i.test(name);

/**
 * For a slow task that shows the present state. Calls that come while it runs make it run once more, and no oftener.
 * @param {() => Promise<void>} task
 */
export function coalesced(task) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    while (isWanted && !isRunning) {
      [isRunning, isWanted] = [true, false];
      await task().finally(() => {
        isRunning = false;
      });
    }
  };
}

/** @param {number} bytes */
export const formatBytes = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString('en');

/** @param {number} time in milliseconds */
export const formatTime = (time) => `${time.toFixed(time < 10 ? 2 : time < 100 ? 1 : 0)} ms`;

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
