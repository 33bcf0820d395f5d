// What the package asks of WebGPU, seen from outside.

/** Has `note(object, result, ...parameters)` follow each call of a method. */
export function after(owner, name, note) {
  const original = owner.prototype[name];
  owner.prototype[name] = function (...parameters) {
    const result = original.apply(this, parameters);
    note(this, result, ...parameters);
    return result;
  };
}

/**
 * `classes` has WebGPU's interfaces. Gives a function that awaits an action, and resolves to its `result`, the `dispatches`
 * that it submitted as `{ shader, workgroups }`, and the `movedBytes` that it wrote to buffers or copied between them.
 */
export function traceGpu(classes) {
  const [shaders, commandsIn] = [new WeakMap(), new WeakMap()];
  let [recorded, submitted, shader] = [[], [], ''];
  const { GPUDevice, GPUComputePassEncoder, GPUCommandEncoder, GPUQueue } = classes;
  after(GPUDevice, 'createShaderModule', (_, module, { code }) => shaders.set(module, code));
  after(GPUDevice, 'createComputePipelineAsync', (_, compiling, { compute }) =>
    compiling.then((pipeline) => shaders.set(pipeline, shaders.get(compute.module))),
  );
  after(GPUComputePassEncoder, 'setPipeline', (_, __, pipeline) => {
    shader = shaders.get(pipeline);
  });
  after(GPUComputePassEncoder, 'dispatchWorkgroups', (_, __, x, y = 1) => recorded.push({ shader, workgroups: x * y }));
  after(GPUCommandEncoder, 'copyBufferToBuffer', (...parameters) => recorded.push({ bytes: parameters.at(-1) }));
  after(GPUCommandEncoder, 'finish', (_, commands) => {
    commandsIn.set(commands, recorded);
    recorded = [];
  });
  after(GPUQueue, 'submit', (_, __, list) => submitted.push(...list.flatMap((commands) => commandsIn.get(commands))));
  after(GPUQueue, 'writeBuffer', (_, __, ___, ____, data, start = 0, size = (data.length ?? data.byteLength) - start) =>
    submitted.push({ bytes: size * (data.BYTES_PER_ELEMENT ?? 1) }),
  );
  return async (action) => {
    submitted = [];
    const result = await action();
    const dispatches = submitted.filter((command) => 'workgroups' in command);
    return { result, dispatches, movedBytes: submitted.reduce((sum, { bytes = 0 }) => sum + bytes, 0) };
  };
}
