// Takes the place of js/base/assets.ts, since an AudioWorklet can fetch nothing.
// @ts-expect-error: scripts/bundle.mjs puts the file's bytes here
import engine from '../../dist/dunlin-simd.wasm';

export const compileAsset = (name: string): Promise<WebAssembly.Module> =>
  name.includes('training') ? Promise.reject(new Error('an AudioWorklet cannot train')) : WebAssembly.compile(engine);

export async function assetUrl(name: string): Promise<never> {
  throw new Error(`an AudioWorklet cannot load ${name}: use the wasm back end, with no proxy`);
}

export const importAsset = assetUrl;
