// Picks the build of the core that suits this browser, and loads it.
import { compileAsset, importAsset } from '../base/assets.js';
import { env } from '../base/env.js';
import { failure } from '../base/platform.js';
import { HEADER, wasmObstacle } from './obstacle.js';

/** The core runs as WebAssembly, or as the plain JavaScript that wasm2js makes of its scalar build. */
export type Language = 'wasm' | 'js';
export type Build = `${'simd' | 'relaxed'}${'' | '-threads'}` | 'scalar' | 'js';

/** The JavaScript build's stand-in for a module: a call gives the exports of a new instance. */
export type PlainModule = (imports: WebAssembly.Imports) => WebAssembly.Exports;

const F32X4_SPLAT_OF_ZERO = [0x43, 0, 0, 0, 0, 0xfd, 0x13];
const F32X4_RELAXED_MADD = [0xfd, 0x85, 0x02];

/** Whether a function that computes a vector with these instructions is valid here. */
function supports(...instructions: number[][]): boolean {
  const body = [0, ...instructions.flat(), 0x0b];
  const returnsVector = [1, 5, 1, 0x60, 0, 1, 0x7b, 3, 2, 1, 0];
  return WebAssembly.validate(Uint8Array.of(...HEADER, ...returnsVector, 10, body.length + 2, 1, body.length, ...body));
}

/** Engines without SIMD get one thread. */
export function chooseBuild(threaded: boolean): Build {
  const vector = F32X4_SPLAT_OF_ZERO;
  if (!supports(vector)) return 'scalar';
  const allowed = env.wasm.simd !== 'fixed' && env.wasm.simd !== false;
  const relaxed = allowed && supports(vector, vector, vector, F32X4_RELAXED_MADD);
  return `${relaxed ? 'relaxed' : 'simd'}${threaded ? '-threads' : ''}`;
}

export function loadBuild(build: Build): Promise<WebAssembly.Module | PlainModule> {
  if (build !== 'js') return compileAsset(`dunlin-${build}.wasm`);
  return importAsset<PlainModule>('dunlin-plain.js').catch((cause) => {
    const obstacle = wasmObstacle();
    throw obstacle ? failure(`${obstacle}, and plain JavaScript failed in its place`, cause) : cause;
  });
}
