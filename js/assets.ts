// Where the engine's own files are.
import { env } from './env.js';
import { toUrl } from './platform.js';

// Each address is spelled out, in the one form that bundlers recognise and copy the file for. For those that do not,
// scripts/bundle.mjs swaps each for a call of js/embedded.ts. "?no-inline" stops Vite from making a small script a
// data: URL, whose worker would have another origin and could share no memory.
const BESIDE_SCRIPT = {
  'dunlin-simd.wasm': () => new URL('./dunlin-simd.wasm', import.meta.url),
  'dunlin-simd-threads.wasm': () => new URL('./dunlin-simd-threads.wasm', import.meta.url),
  'dunlin-relaxed.wasm': () => new URL('./dunlin-relaxed.wasm', import.meta.url),
  'dunlin-relaxed-threads.wasm': () => new URL('./dunlin-relaxed-threads.wasm', import.meta.url),
  'dunlin-scalar.wasm': () => new URL('./dunlin-scalar.wasm', import.meta.url),
  'dunlin-plain.js': () => new URL('./dunlin-plain.js', import.meta.url),
  'dunlin-worker.js': () => new URL('./dunlin-worker.js?no-inline', import.meta.url),
  'dunlin-proxy.js': () => new URL('./dunlin-proxy.js?no-inline', import.meta.url),
};

export type AssetName = keyof typeof BESIDE_SCRIPT;

let delegate: ((name: AssetName) => Promise<URL>) | undefined;

export function delegateAssets(locate: NonNullable<typeof delegate>): void {
  delegate = locate;
}

export const ASSET_ADVICE = "Set env.dunlin.assetPath to the folder that holds Dunlin's .wasm files.";

export async function assetUrl(name: AssetName): Promise<URL> {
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
