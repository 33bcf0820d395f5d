// Puts a session on a GPU of either kind.
import { type AnyGpu, type GpuRunner, webGpuOf } from '../gpu/runner.js';
import { type Locations, WebGpuRunner } from '../gpu/transfers.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { WebGl } from '../webgl/context.js';
import { WebGlRunner } from '../webgl/runner.js';

export function attachGpu(runtime: Runtime, session: Pointer, gpu: AnyGpu, locations?: Locations): GpuRunner {
  const device = webGpuOf(gpu);
  return device
    ? new WebGpuRunner(runtime, session, device, locations)
    : new WebGlRunner(runtime, session, gpu as WebGl);
}
