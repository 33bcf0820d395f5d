// Puts a session on a GPU of either kind.
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { WebGlRunner } from '../webgl/runner.js';
import type { AnyGpu, GpuRunner } from './runner.js';
import { type Locations, WebGpuRunner } from './transfers.js';

export function attachGpu(runtime: Runtime, session: Pointer, gpu: AnyGpu, locations?: Locations): GpuRunner {
  return 'gl' in gpu ? new WebGlRunner(runtime, session, gpu) : new WebGpuRunner(runtime, session, gpu, locations);
}
