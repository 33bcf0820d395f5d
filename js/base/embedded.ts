// For bundlers that copy no files, as esbuild does not: each asset is a module that holds it gzipped, in base64.

const blobs = new Map<string, Promise<Blob>>();

async function unpack(name: string, module: Promise<{ default: string }>): Promise<Blob> {
  const packed = Uint8Array.from(atob((await module).default), (character) => character.charCodeAt(0));
  const content = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  const headers = { 'Content-Type': name.endsWith('.wasm') ? 'application/wasm' : 'text/javascript' };
  return new Response(content, { headers }).blob();
}

/** @internal An asset, which is unpacked once. */
export function embeddedAsset(name: string, module: Promise<{ default: string }>): Promise<Blob> {
  const blob = blobs.get(name) ?? unpack(name, module);
  blobs.set(name, blob);
  blob.catch(() => blobs.delete(name));
  return blob;
}
