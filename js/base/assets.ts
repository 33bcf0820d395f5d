// Where the engine's own files are, and loading them.
import { env } from './env.js';
import { failure, fetchOk, fileSystemFor, toUrl } from './platform.js';

// Each address is spelled out, in the one form that bundlers recognise and copy the file for. For those that do not,
// scripts/bundle.mjs swaps each for a call of js/base/embedded.ts. "?no-inline" stops Vite from making a small script a
// data: URL, whose worker would have another origin and could share no memory.
const BESIDE_SCRIPT = {
  'dunlin-simd.wasm': () => new URL('./dunlin-simd.wasm', import.meta.url),
  'dunlin-simd-threads.wasm': () => new URL('./dunlin-simd-threads.wasm', import.meta.url),
  'dunlin-relaxed.wasm': () => new URL('./dunlin-relaxed.wasm', import.meta.url),
  'dunlin-relaxed-threads.wasm': () => new URL('./dunlin-relaxed-threads.wasm', import.meta.url),
  'dunlin-scalar.wasm': () => new URL('./dunlin-scalar.wasm', import.meta.url),
  'dunlin-training.wasm': () => new URL('./dunlin-training.wasm', import.meta.url),
  'dunlin-training-threads.wasm': () => new URL('./dunlin-training-threads.wasm', import.meta.url),
  'dunlin-webgpu.wasm': () => new URL('./dunlin-webgpu.wasm', import.meta.url),
  'dunlin-webgpu-threads.wasm': () => new URL('./dunlin-webgpu-threads.wasm', import.meta.url),
  'dunlin-webgl.wasm': () => new URL('./dunlin-webgl.wasm', import.meta.url),
  'dunlin-webgl-threads.wasm': () => new URL('./dunlin-webgl-threads.wasm', import.meta.url),
  'dunlin-plain.js': () => new URL('./dunlin-plain.js', import.meta.url),
  'dunlin-operators.js': () => new URL('./dunlin-operators.js?no-inline', import.meta.url),
  'dunlin-worker.js': () => new URL('./dunlin-worker.js?no-inline', import.meta.url),
  'dunlin-proxy.js': () => new URL('./dunlin-proxy.js?no-inline', import.meta.url),
};

export type AssetName = keyof typeof BESIDE_SCRIPT;

let delegate: ((name: AssetName) => Promise<URL>) | undefined;

export function delegateAssets(locator: NonNullable<typeof delegate>): void {
  delegate = locator;
}

const ASSET_ADVICE = "Set env.dunlin.assetPath to the folder that holds Dunlin's .wasm files.";

/** An embedded asset is a Blob. */
async function locate(name: AssetName): Promise<URL | Blob> {
  if (delegate) return delegate(name);
  const { assetPath } = env.dunlin;
  if (assetPath) {
    const folder = new URL(toUrl(assetPath));
    if (!folder.pathname.endsWith('/')) folder.pathname += '/';
    return new URL(name, folder);
  }
  try {
    return BESIDE_SCRIPT[name]();
  } catch {
    throw new Error(`cannot find ${name}, since Dunlin's script was not loaded from a folder. ${ASSET_ADVICE}`);
  }
}

const blobUrls = new WeakMap<Blob, URL>();

/** For a script. A blob: URL lasts as long as the page. A service worker can neither make one nor start a script. */
export async function assetUrl(name: AssetName): Promise<URL> {
  const asset = await locate(name);
  if (asset instanceof URL) return asset;
  if (!blobUrls.has(asset)) blobUrls.set(asset, new URL(URL.createObjectURL?.(asset) ?? 'about:blank'));
  return blobUrls.get(asset) as URL;
}

function blame(url: URL, cause: unknown): never {
  throw new Error(`${failure(`cannot load ${url}`, cause).message}. ${ASSET_ADVICE}`, { cause });
}

async function compileFrom(url: URL): Promise<WebAssembly.Module> {
  const file = await fileSystemFor(url)?.readFile(url);
  if (file) return WebAssembly.compile(file);
  const response = await fetchOk(url);
  // Streaming lets the browser cache the machine code, but it insists on the right type.
  const canStream = response.headers.get('Content-Type') === 'application/wasm';
  return canStream ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer());
}

/** It needs no blob: URL, which a service worker cannot make. */
export async function compileAsset(name: AssetName): Promise<WebAssembly.Module> {
  const asset = await locate(name);
  if (asset instanceof URL) return compileFrom(asset).catch((cause) => blame(asset, cause));
  return WebAssembly.compile(await asset.arrayBuffer());
}

/** A module's default export. */
export async function importAsset<T>(name: AssetName): Promise<T> {
  const url = await assetUrl(name);
  return (await import(url.href).catch((cause) => blame(url, cause))).default;
}
