// The package for an AudioWorklet, which has no workers and holds one build of the engine.
import { env } from '../index.js';

Object.assign(env.wasm, { numThreads: 1, simd: 'fixed' });

export * from '../index.js';
export { default } from '../index.js';
