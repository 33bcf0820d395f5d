// Picks the back end for a session from the `executionProviders` option.
import { warn } from './env.js';
import { acquireGpu, type Gpu } from './gpu/device.js';
import type { SessionOptions } from './wasm/home.js';

type Provider = { name: string; device?: GPUDevice };

async function open({ name, device }: Provider): Promise<Gpu | undefined> {
  if (name === 'wasm' || name === 'cpu') return undefined;
  if (name === 'webgpu') return acquireGpu(device);
  throw new Error('');
}

/** The GPU of the first provider that is available, or undefined for wasm. Those passed over get a warning. */
export async function chooseGpu(options: SessionOptions): Promise<Gpu | undefined> {
  const skipped: string[] = [];
  for (const entry of options.executionProviders ?? []) {
    const provider = (typeof entry === 'string' ? { name: entry } : entry) as Provider;
    try {
      const gpu = await open(provider);
      if (skipped.length)
        warn(`using "${provider.name}", since ${skipped.join(', ')} is not available`, options.logSeverityLevel);
      return gpu;
    } catch (error) {
      const { message } = error as Error;
      skipped.push(`"${provider.name}"${message && ` (${message})`}`);
    }
  }
  if (!skipped.length) return undefined;
  throw new Error(`no available backend found among the executionProviders ${skipped.join(', ')}; try "wasm"`);
}
