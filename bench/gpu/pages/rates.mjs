// What a GPU can do through WebGPU at best: its arithmetic, its memory and a round trip.
import { repeat } from '../../timing.mjs';

const [GROUPS, THREADS, STEPS, SUMS, STREAM_BYTES] = [32768, 256, 256, 4, 1 << 27];
const each = (text) => Array.from({ length: SUMS }, (_, i) => text(i)).join(' ');

const MULTIPLY = `let x = a[id.x % 64u]; ${each((i) => `var s${i} = a[${i}];`)}
  for (var i = 0u; i < ${STEPS}u; i++) { ${each((i) => `s${i} = fma(s${i}, x, x);`)} }
  if (x.x > 1.0) { b[id.x] = x ${each((i) => `+ s${i}`)}; }`;
const COPY = 'b[id.x] = a[id.x];';

export async function measureRates() {
  const adapter = await navigator.gpu.requestAdapter();
  const device = await adapter.requestDevice();
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffers = [0, 1].map(() => device.createBuffer({ size: STREAM_BYTES, usage: STORAGE | COPY_SRC }));
  const back = device.createBuffer({ size: 16, usage: MAP_READ | COPY_DST });

  /** The least milliseconds to record `count` dispatches, submit them and read a word back. */
  async function time(body, groups, count) {
    const code = `@group(0) @binding(0) var<storage, read> a: array<vec4f>;
      @group(0) @binding(1) var<storage, read_write> b: array<vec4f>;
      @compute @workgroup_size(${THREADS}) fn main(@builtin(global_invocation_id) id: vec3u) { ${body} }`;
    const pipeline = device.createComputePipeline({
      layout: 'auto',
      compute: { module: device.createShaderModule({ code }) },
    });
    const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
    const bindings = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    const run = async () => {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindings);
      for (let i = 0; i < count; i++) pass.dispatchWorkgroups(groups);
      pass.end();
      encoder.copyBufferToBuffer(buffers[1], 0, back, 0, 16);
      device.queue.submit([encoder.finish()]);
      await back.mapAsync(GPUMapMode.READ);
      back.unmap();
    };
    return Math.min(...(await repeat(run, { runs: 2, milliseconds: 300 })).times);
  }

  const multiplyMs = (await time(MULTIPLY, GROUPS, 50)) / 50;
  const copyMs = (await time(COPY, GROUPS, 500)) / 500;
  const tripMs = await time(COPY, 1, 0);
  device.destroy();
  const gflops = (GROUPS * THREADS * STEPS * SUMS * 8) / multiplyMs / 1e6;
  return { gflops, gigabytes: (2 * STREAM_BYTES) / copyMs / 1e6, tripMs };
}
