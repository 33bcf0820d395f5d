// Whether this page may run WebAssembly at all.

/** By itself it is an empty module. */
export const HEADER = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];

let forbidden: boolean | undefined;

/** Why there is no WebAssembly here, if there is none. */
export function wasmObstacle(): string | undefined {
  if (typeof WebAssembly !== 'object') return 'WebAssembly is missing or turned off';
  try {
    forbidden ??= !new WebAssembly.Module(Uint8Array.from(HEADER));
  } catch {
    forbidden = true;
  }
  return forbidden ? "the content security policy forbids WebAssembly: it lacks 'wasm-unsafe-eval'" : undefined;
}
