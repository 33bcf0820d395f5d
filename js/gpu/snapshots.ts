// A run sees its GPU feeds as they were at the call, although the caller may write them again at once.
//
// As a rule the whole run is submitted within the call, and the queue's order sees to that. One that must wait, for its
// turn, a shader or an earlier segment, gets copies.
import type { Held } from './buffers.js';
import type { Gpu } from './device.js';
import type { Loan, Player } from './player.js';

const THREADS = 128;
const MAX_GROUPS = 65535;

/** A shader, since the caller's buffer may lack the usage for a copy command. The core's would be compiled too late. */
const COPY = `@group(0) @binding(0) var<storage> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> copy: array<u32>;
@compute @workgroup_size(${THREADS})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
for (var at = id.x; at < arrayLength(&source); at += groups.x * ${THREADS}) { copy[at] = source[at]; }
}`;

const copiers = new WeakMap<GPUDevice, GPUComputePipeline>();

function copierOf(device: GPUDevice): GPUComputePipeline {
  const copier =
    copiers.get(device) ??
    device.createComputePipeline({ layout: 'auto', compute: { module: device.createShaderModule({ code: COPY }) } });
  copiers.set(device, copier);
  return copier;
}

function encodeCopy({ device }: Gpu, from: GPUBuffer, to: Held, size: number): GPUCommandBuffer {
  const copier = copierOf(device);
  const entries = [from, to.buffer].map((buffer, binding) => ({ binding, resource: { buffer, size } }));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(copier);
  pass.setBindGroup(0, device.createBindGroup({ layout: copier.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(Math.min(Math.ceil(size / 4 / THREADS), MAX_GROUPS));
  pass.end();
  return encoder.finish();
}

/** Submits copies of the lent buffers, which then take their places. A run must not succeed unless the result does. */
export function snapshot(gpu: Gpu, player: Player, loans: readonly Loan[]): Promise<void> {
  const originals: Held[] = [];
  const copied = gpu.perform([], () =>
    loans.map((loan) => {
      const copy = gpu.buffers.take(loan.bytes);
      const original = player.exchange(loan, copy);
      originals.push(original);
      return encodeCopy(gpu, original.buffer, copy, loan.bytes);
    }),
  );
  for (const original of originals) gpu.buffers.letGo(original);
  copied.catch(() => copiers.delete(gpu.device));
  return copied;
}
