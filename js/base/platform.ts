// What differs between browsers and Node. Node's modules are looked up and never imported, so that a bundler
// does not see them.
import { printable, printableLines } from './text.js';

const nodeProcess = globalThis.process as (NodeJS.Process & { type?: string }) | undefined;

/** Node's `process`; undefined in a browser, and in Electron's pages, which have both and act as browsers. */
export const node = nodeProcess?.getBuiltinModule && nodeProcess.type !== 'renderer' ? nodeProcess : undefined;

export function coreCount(): number {
  return node?.getBuiltinModule('node:os').availableParallelism() ?? (navigator.hardwareConcurrency || 1);
}

/** Makes a URL absolute, from the page's address. In Node a text with no scheme is a path. */
export function toUrl(location: string | URL): URL {
  if (typeof location !== 'string') return location;
  if (!node) return new URL(location, globalThis.document?.baseURI ?? globalThis.location?.href);
  const isUrl = /^(https?|file|blob|data):/i.test(location);
  return isUrl ? new URL(location) : new URL(node.getBuiltinModule('node:url').pathToFileURL(location).href);
}

/** Node's file system if the URL names a local file, which `fetch` cannot read. */
export function fileSystemFor(url: URL): typeof import('node:fs/promises') | undefined {
  return url.protocol === 'file:' ? node?.getBuiltinModule('node:fs/promises') : undefined;
}

export async function fetchOk(url: URL, init?: RequestInit): Promise<Response> {
  return checkStatus(await fetch(url, init));
}

export async function checkStatus(response: Response): Promise<Response> {
  if (response.ok) return response;
  await response.body?.cancel();
  const { status, statusText } = response;
  throw Object.assign(new Error(printable(`the server answered ${status} ${statusText}`.trim())), { status });
}

/** Lets the event loop turn. Unlike a timer, a message is not delayed, nor throttled in a hidden page. */
export function nextTask(): Promise<unknown> {
  return new Promise((resume) => {
    if (node) return void setImmediate(resume);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resume(port1.close());
    port2.postMessage(null);
  });
}

const BUSY_MS = 12;

/** For a loop that may never wait. Await the result at each pass, and the page gets a turn about once a frame. */
export function pacer(): () => Promise<void> {
  let rested = performance.now();
  return async () => {
    if (performance.now() - rested < BUSY_MS) return;
    await nextTask();
    rested = performance.now();
  };
}

/** An error that says what was being done, then why it failed. */
export function failure(doing: string, cause: unknown): Error {
  const reason = (cause as Error | undefined)?.message ?? cause;
  return new Error(printableLines(`${printable(doing)}: ${reason}`), { cause });
}

/**
 * A dropped memory is freed only once every thread that saw it has collected garbage, which an idle one puts off.
 * Buffers that are never written cost no pages, yet count as a reason to collect.
 */
export function promptCollection(): void {
  const prompt = (): void => {
    try {
      new ArrayBuffer(256 << 20);
    } catch {
      // Failing to allocate has made it collect too.
    }
  };
  for (const delay of [0, 100]) setTimeout(prompt, delay).unref?.();
}
