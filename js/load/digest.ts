// Fingerprints of content. XXH64 tells files apart at the speed of a copy; it is no defence against a forger.
import xxhash from 'xxhash-wasm';

let library: ReturnType<typeof xxhash> | undefined;

export interface Digest {
  update(bytes: Uint8Array): unknown;
  digest(): bigint;
}

/** The hasher's own memory grows to the largest chunk that it is given, so keep those small. */
export async function startDigest(): Promise<Digest> {
  library ??= xxhash();
  return (await library).create64();
}
