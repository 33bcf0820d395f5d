// A device's pipelines, and the bind groups that they have been given.
import type { Held } from './buffers.js';

const COMPUTE_STAGE = 4;
const KEPT_PIPELINES = 1024;
/** Shaders wait in line for the compiler, so it counts as stuck only when none has come out for this long. */
const STUCK_SECONDS = 120;

/** The bind groups for each list of buffers, a level a binding. They go when one of their buffers does. */
interface Bindings {
  next?: WeakMap<Held, Bindings>;
  group?: GPUBindGroup;
}

export class Shader {
  private readonly bindings: Bindings = {};

  private constructor(
    private readonly device: GPUDevice,
    private readonly layout: GPUBindGroupLayout,
    readonly pipeline: GPUComputePipeline,
    readonly parameterBytes: number,
  ) {}

  /** `written` has a bit for each of the `count` storage buffers. Any parameters are bound after them. */
  static async compile(device: GPUDevice, code: string, count: number, written: number, parameterBytes: number) {
    const buffers = Array.from(
      { length: count },
      (_, i): GPUBufferBindingLayout => ({ type: (written >> i) & 1 ? 'storage' : 'read-only-storage' }),
    );
    if (parameterBytes) buffers.push({ type: 'uniform', hasDynamicOffset: true, minBindingSize: parameterBytes });
    device.pushErrorScope('validation');
    const layout = device.createBindGroupLayout({
      entries: buffers.map((buffer, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer })),
    });
    const compiling = device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ code }), entryPoint: 'main' },
    });
    const [invalid, pipeline] = await Promise.all([device.popErrorScope(), compiling.catch((error: Error) => error)]);
    // The scope has the cause, where the pipeline says only that its module is invalid.
    if (invalid || 'message' in pipeline)
      throw new Error(`a shader did not compile: ${(invalid ?? (pipeline as Error)).message}`);
    return new Shader(device, layout, pipeline, parameterBytes);
  }

  bindGroup(buffers: readonly Held[]): GPUBindGroup {
    let node = this.bindings;
    for (const held of buffers) {
      node.next ??= new WeakMap();
      const known = node.next.get(held);
      const next: Bindings = known ?? {};
      if (!known) node.next.set(held, next);
      node = next;
    }
    node.group ??= this.device.createBindGroup({
      layout: this.layout,
      entries: buffers.map(({ buffer, size }, binding) => ({
        binding,
        resource: { buffer, size: (binding === buffers.length - 1 && this.parameterBytes) || size },
      })),
    });
    return node.group;
  }
}

/** Equal texts share a pipeline, across layers, plans and sessions. */
export class ShaderCache<Shader> {
  /** The most recently asked for last. */
  private readonly shaders = new Map<string, Promise<Shader>>();
  /** Rejects each of the shaders that are being compiled. */
  private readonly compiling = new Set<(error: Error) => void>();
  private watchdog: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly compile: (code: string, count: number, written: number, parameterBytes: number) => Promise<Shader>,
  ) {}

  get(code: string, count: number, written: number, parameterBytes: number): Promise<Shader> {
    const { shaders } = this;
    const shader = shaders.get(code) ?? this.unlessStuck(this.compile(code, count, written, parameterBytes));
    shader.catch(() => shaders.delete(code));
    shaders.delete(code);
    shaders.set(code, shader);
    if (shaders.size > KEPT_PIPELINES) shaders.delete(shaders.keys().next().value as string);
    return shader;
  }

  private unlessStuck(shader: Promise<Shader>): Promise<Shader> {
    return new Promise((resolve, reject) => {
      this.compiling.add(reject);
      if (this.compiling.size === 1) this.restartWatchdog();
      shader.finally(() => this.compiling.delete(reject) && this.restartWatchdog()).then(resolve, reject);
    });
  }

  private restartWatchdog(): void {
    const giveUp = (): void => {
      const error = new Error(`a shader did not compile: the driver gave no answer in ${STUCK_SECONDS} seconds`);
      for (const reject of this.compiling) reject(error);
      this.compiling.clear();
    };
    clearTimeout(this.watchdog);
    if (this.compiling.size) this.watchdog = setTimeout(giveUp, 1000 * STUCK_SECONDS);
  }
}
