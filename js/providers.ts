// Picks the back end for a session from the `executionProviders` option.
import type { InferenceSession } from 'onnxruntime-common';
import { warn } from './env.js';

export type Backend = 'wasm';

const BACKENDS = new Map<string, Backend>([
  ['wasm', 'wasm'],
  ['cpu', 'wasm'],
]);

/** The first provider that is available. Those passed over get a warning. */
export function chooseBackend({ executionProviders, logSeverityLevel }: InferenceSession.SessionOptions): Backend {
  if (!executionProviders?.length) return 'wasm';
  const skipped: string[] = [];
  for (const provider of executionProviders) {
    const name = typeof provider === 'string' ? provider : provider.name;
    const backend = BACKENDS.get(name);
    if (!backend) {
      skipped.push(`"${name}"`);
      continue;
    }
    if (skipped.length) warn(`using "${name}", since ${skipped.join(', ')} is not available`, logSeverityLevel);
    return backend;
  }
  throw new Error(`no available backend found among the executionProviders ${skipped.join(', ')}; try "wasm"`);
}
