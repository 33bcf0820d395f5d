// For bundlers that copy no files, as esbuild does not: each asset is a module that holds it gzipped, in base64.

const urls = new Map<string, Promise<URL>>();

async function unpack(name: string, module: Promise<{ default: string }>): Promise<URL> {
  const packed = Uint8Array.from(atob((await module).default), (character) => character.charCodeAt(0));
  const content = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  const headers = { 'Content-Type': name.endsWith('.wasm') ? 'application/wasm' : 'text/javascript' };
  return new URL(URL.createObjectURL(await new Response(content, { headers }).blob()));
}

/** @internal A blob: URL for an asset, which lasts as long as the page. */
export function embeddedUrl(name: string, module: Promise<{ default: string }>): Promise<URL> {
  const url = urls.get(name) ?? unpack(name, module);
  urls.set(name, url);
  url.catch(() => urls.delete(name));
  return url;
}
