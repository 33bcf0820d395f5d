// What differs between browsers and Node. Node's modules are looked up and never imported, so that a bundler
// does not see them.

const nodeProcess = globalThis.process as (NodeJS.Process & { type?: string }) | undefined;

/** Node's `process`; undefined in a browser, and in Electron's pages, which have both and act as browsers. */
export const node = nodeProcess?.getBuiltinModule && nodeProcess.type !== 'renderer' ? nodeProcess : undefined;

export function coreCount(): number {
  return node?.getBuiltinModule('node:os').availableParallelism() ?? (navigator.hardwareConcurrency || 1);
}

/** Makes a URL absolute, from the page's address. In Node a text with no scheme is a path. */
export function toUrl(location: string | URL): URL {
  if (typeof location !== 'string') return location;
  if (!node) return new URL(location, globalThis.document?.baseURI ?? globalThis.location.href);
  const isUrl = /^(https?|file|blob|data):/i.test(location);
  return isUrl ? new URL(location) : new URL(node.getBuiltinModule('node:url').pathToFileURL(location).href);
}

/** Node's file system if the URL names a local file, which `fetch` cannot read. */
export function fileSystemFor(url: URL): typeof import('node:fs/promises') | undefined {
  return url.protocol === 'file:' ? node?.getBuiltinModule('node:fs/promises') : undefined;
}

export async function fetchOk(url: URL): Promise<Response> {
  const response = await fetch(url);
  if (response.ok) return response;
  await response.body?.cancel();
  throw new Error(`the server answered ${response.status} ${response.statusText}`.trim());
}

/** An error that says what was being done, then why it failed. */
export function failure(doing: string, cause: unknown): Error {
  return new Error(`${doing}: ${(cause as Error | undefined)?.message ?? cause}`, { cause });
}
