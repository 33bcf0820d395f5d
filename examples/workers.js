// Lets a page call the functions of a worker of its own, through Comlink.
// The import is static: an awaited one would let a page finish loading before it listens for the visitor's files.
import * as comlink from '../node_modules/comlink/dist/esm/comlink.js';

export { comlink };

/**
 * A module by its path from the project's root, since an import map does not reach a worker.
 * @param {string} path
 */
export const importPath = (path) => import(new URL(`../${path}`, import.meta.url).href);

/**
 * In a worker. Calls come through a port of their own, since any sent while the worker's imports load would be lost.
 * @param {object} functions
 */
export function offer(functions) {
  const { port1, port2 } = new MessageChannel();
  comlink.expose(functions, port1);
  postMessage(port2, { transfer: [port2] });
}

/**
 * In the page. Starts a worker, and gives the functions that it offers. The signal ends it at once, whatever it is
 * doing, and calls that are under way then never settle.
 * @template Functions
 * @param {URL} script
 * @param {AbortSignal} [signal]
 * @returns {Promise<import('comlink').Remote<Functions>>}
 */
export function startWorker(script, signal) {
  const worker = new Worker(script, { type: 'module' });
  signal?.addEventListener('abort', () => worker.terminate());
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data: port }) => {
      // A browser lets an ended worker finish its task, and that answer must not arrive.
      signal?.addEventListener('abort', () => port.close());
      resolve(/** @type {never} */ (comlink.wrap(port)));
    };
    worker.onerror = ({ message }) => reject(new Error(`the page's worker did not start: ${message ?? script}`));
  });
}
