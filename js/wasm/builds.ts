// Picks the WebAssembly build that suits this browser, and compiles it.
import { ASSET_ADVICE, assetUrl } from '../assets.js';
import { env } from '../env.js';
import { failure, fetchOk, fileSystemFor } from '../platform.js';

export type Build = `${'simd' | 'relaxed'}${'' | '-threads'}`;

const F32X4_SPLAT_OF_ZERO = [0x43, 0, 0, 0, 0, 0xfd, 0x13];
const F32X4_RELAXED_MADD = [0xfd, 0x85, 0x02];

/** Whether a function that computes a vector with these instructions is valid here. */
function supports(...instructions: number[][]): boolean {
  const body = [0, ...instructions.flat(), 0x0b];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const returnsVector = [1, 5, 1, 0x60, 0, 1, 0x7b, 3, 2, 1, 0];
  return WebAssembly.validate(Uint8Array.of(...header, ...returnsVector, 10, body.length + 2, 1, body.length, ...body));
}

export function chooseBuild(threaded: boolean): Build {
  const vector = F32X4_SPLAT_OF_ZERO;
  if (typeof WebAssembly !== 'object' || !supports(vector)) {
    throw new Error('Dunlin needs WebAssembly with SIMD, which is missing or turned off here');
  }
  const allowed = env.wasm.simd !== 'fixed' && env.wasm.simd !== false;
  const relaxed = allowed && supports(vector, vector, vector, F32X4_RELAXED_MADD);
  return `${relaxed ? 'relaxed' : 'simd'}${threaded ? '-threads' : ''}`;
}

export async function compileBuild(build: Build): Promise<WebAssembly.Module> {
  const url = await assetUrl(`dunlin-${build}.wasm`);
  try {
    const file = await fileSystemFor(url)?.readFile(url);
    if (file) return await WebAssembly.compile(file);
    const response = await fetchOk(url);
    // Streaming lets the browser cache the machine code, but it insists on the right type.
    const canStream = response.headers.get('Content-Type') === 'application/wasm';
    return await (canStream
      ? WebAssembly.compileStreaming(response)
      : WebAssembly.compile(await response.arrayBuffer()));
  } catch (cause) {
    throw new Error(`${failure(`cannot load ${url}`, cause).message}. ${ASSET_ADVICE}`, { cause });
  }
}
