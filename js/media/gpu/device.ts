// What the GPU's input and output share.

/** WebGPU's own constants are not globals in Node. */
export const BUFFER = { mapRead: 1, copySource: 4, copyTarget: 8, uniform: 64, storage: 128 } as const;
export const TEXTURE = { copyTarget: 2, sampled: 4, storage: 8, attachment: 16 } as const;

/** The side of a workgroup, which stays within compatibility mode's 128 threads. */
export const TILE = 8;

/** Makes a thing once for each owner. */
export function oncePer<Owner extends object, T>(make: (owner: Owner) => T): (owner: Owner) => T {
  const made = new WeakMap<Owner, T>();
  return (owner) => made.get(owner) ?? (made.set(owner, make(owner)).get(owner) as T);
}

export const computePipeline = (code: string) =>
  oncePer((device: GPUDevice) =>
    device.createComputePipeline({ layout: 'auto', compute: { module: device.createShaderModule({ code }) } }),
  );

/** The resources are bound in their order. */
export function bind(
  device: GPUDevice,
  pipeline: GPUPipelineBase,
  resources: (GPUBuffer | GPUTexture)[],
): GPUBindGroup {
  const entries = resources.map((each, binding) => ({
    binding,
    resource: 'createView' in each ? each.createView() : { buffer: each },
  }));
  return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
}

export function dispatch(
  encoder: GPUCommandEncoder,
  pipeline: GPUComputePipeline,
  group: GPUBindGroup,
  x: number,
  y = 1,
): void {
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, group);
  pass.dispatchWorkgroups(x, y);
  pass.end();
}

export function checkFits(device: GPUDevice, bytes: number): void {
  const limit = Math.min(device.limits.maxStorageBufferBindingSize, device.limits.maxBufferSize);
  if (bytes > limit) throw new RangeError(`the tensor has ${bytes} bytes, and a buffer on this GPU holds ${limit}`);
}

export const wholeWords = (bytes: number): number => 4 * Math.ceil(bytes / 4);

export function upload(device: GPUDevice, content: ArrayBufferView, usage: number): GPUBuffer {
  checkFits(device, content.byteLength);
  const buffer = device.createBuffer({ size: wholeWords(content.byteLength), usage, mappedAtCreation: true });
  new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(content.buffer, content.byteOffset, content.byteLength));
  buffer.unmap();
  return buffer;
}
