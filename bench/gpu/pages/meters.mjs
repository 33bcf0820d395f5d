// Counts what engines ask of WebGPU, at its own methods, so that all are measured alike.

/** Has `observe(self, result)` called after each call of a method, until the returned function is called. */
function spy(owner, name, observe) {
  const original = owner[name];
  owner[name] = function (...parameters) {
    const result = original.apply(this, parameters);
    observe(this, result);
    return result;
  };
  return () => Object.assign(owner, { [name]: original });
}

export async function countDispatches(action) {
  let count = 0;
  const restores = ['dispatchWorkgroups', 'dispatchWorkgroupsIndirect'].map((name) =>
    spy(GPUComputePassEncoder.prototype, name, () => count++),
  );
  await action();
  for (const restore of restores) restore();
  return count;
}

/** Watches the buffers made from now on. The returned function gives their peak bytes during an action, and ends the watch. */
export function watchBuffers() {
  const live = new Set();
  let [bytes, peak] = [0, 0];
  const restores = [
    spy(GPUDevice.prototype, 'createBuffer', (_, buffer) => {
      live.add(buffer);
      bytes += buffer.size;
      peak = Math.max(peak, bytes);
    }),
    spy(GPUBuffer.prototype, 'destroy', (buffer) => {
      if (live.delete(buffer)) bytes -= buffer.size;
    }),
  ];
  return async function peakDuring(action) {
    peak = bytes;
    await action();
    for (const restore of restores) restore();
    return peak;
  };
}
