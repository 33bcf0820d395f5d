// Fingerprints of content. XXH64 tells files apart at the speed of a copy; it is no defence against a forger.
import xxhash from 'xxhash-wasm';
import { wasmObstacle } from '../wasm/obstacle.js';

let library: ReturnType<typeof xxhash> | undefined;

export interface Digest {
  update(bytes: Uint8Array): unknown;
  digest(): bigint;
}

/** For where the library cannot run. Each byte permutes the 64 bits of state, so a difference is never lost. */
function plainDigest(): Digest {
  const state = Uint32Array.of(1, 2);
  return {
    update(bytes) {
      let [low = 0, high = 0] = new Int32Array(state.buffer);
      for (let i = 0; i < bytes.length; i++) {
        low = (Math.imul(low ^ (low >>> 15) ^ (bytes[i] as number), 0x9e3779b1) + high) | 0;
        high = Math.imul(high ^ (high >>> 13) ^ low, 0x85ebca77);
      }
      state.set([low, high]);
    },
    digest: () => new BigUint64Array(state.buffer)[0] as bigint,
  };
}

/** The hasher's own memory grows to the largest chunk that it is given, so keep those small. */
export async function startDigest(): Promise<Digest> {
  if (wasmObstacle()) return plainDigest();
  library ??= xxhash();
  return (await library).create64();
}
