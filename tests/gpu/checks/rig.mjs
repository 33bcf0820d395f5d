// What the checks of WebGPU share. Runs in browsers and in Node.
import { bytesOf } from '../../support/onnx.mjs';

export const USAGE = { copySource: 4, copyTarget: 8, storage: 128 };

const COUNTED = ['createBuffer', 'createBindGroup', 'createComputePipeline', 'createComputePipelineAsync'];

/** Replaces an object's method by `watch(call, ...arguments)`. */
export function intercept(object, name, watch) {
  const original = object[name].bind(object);
  object[name] = (...parameters) => watch(original, ...parameters);
}

/**
 * A device of its own for one check, with the default limits. `calls` counts what is asked of it, and `buffers` has
 * those that are not destroyed. `close` releases the sessions, and throws if an error escaped the engine.
 */
export async function openRig(ort, entryPoint, requiredFeatures = []) {
  const device = await (await entryPoint.requestAdapter()).requestDevice({ requiredFeatures });
  const calls = Object.fromEntries([...COUNTED, 'submit'].map((name) => [name, 0]));
  const [buffers, sessions, escaped] = [new Set(), [], []];
  device.addEventListener('uncapturederror', ({ error }) => escaped.push(error.message));
  for (const name in calls) {
    intercept(name === 'submit' ? device.queue : device, name, (call, ...parameters) => {
      if (parameters[0]?.length !== 0) calls[name]++; // an empty submit only polls
      return call(...parameters);
    });
  }
  intercept(device, 'createBuffer', (create, descriptor) => {
    const buffer = create(descriptor);
    buffers.add(buffer);
    intercept(buffer, 'destroy', (destroy) => buffers.delete(buffer) && destroy());
    return buffer;
  });

  return {
    device,
    buffers,
    async open(model, options) {
      const executionProviders = [{ name: 'webgpu', device }];
      sessions.push(await ort.InferenceSession.create(model, { executionProviders, ...options }));
      return sessions.at(-1);
    },
    /** A tensor in a buffer of the caller's, which is exactly as long as `data`. */
    upload({ type, dims, data }, usage = USAGE.storage) {
      const buffer = device.createBuffer({ size: data.byteLength, usage, mappedAtCreation: true });
      new Uint8Array(buffer.getMappedRange()).set(bytesOf(data));
      buffer.unmap();
      return ort.Tensor.fromGpuBuffer(buffer, { dataType: type, dims });
    },
    /** The calls that `action` makes, without those that it does not. */
    async count(action) {
      for (const name in calls) calls[name] = 0;
      await action();
      return Object.fromEntries(Object.entries(calls).filter(([, count]) => count));
    },
    async close() {
      for (const session of sessions) await session.release();
      await device.queue.onSubmittedWorkDone().catch(() => {});
      device.destroy();
      if (escaped.length) throw new Error(`an error escaped: ${escaped[0]}`);
    },
  };
}

export const devicesOf = (session) => [...new Set(session.placement().map(({ device }) => device))].sort();
