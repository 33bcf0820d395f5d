// The tensors that `toTensor` gives. They have what a session reads of a `Tensor`, whose class belongs to the engine.

/** One of WebGPU's interfaces, where the program's TypeScript knows them. */
export type WebGpu<Name extends string> = typeof globalThis extends Record<Name, { prototype: infer T }> ? T : unknown;

export type Elements = Float32Array | Uint16Array | Uint8Array;

export interface ImageTensor {
  readonly type: 'float32' | 'float16' | 'uint8';
  readonly dims: readonly number[];
  readonly location: 'cpu' | 'gpu-buffer';
  /** On the CPU only. */
  readonly data: Elements;
  /** On a GPU only. */
  readonly gpuBuffer?: WebGpu<'GPUBuffer'>;
  /** From a GPU this reads back. */
  getData(): Promise<Elements>;
  /** Lets a later frame have the GPU buffer. It may be called as soon as `run` has been. */
  dispose(): void;
}

export class CpuTensor implements ImageTensor {
  readonly location = 'cpu';

  constructor(
    readonly type: ImageTensor['type'],
    readonly dims: readonly number[],
    readonly data: Elements,
  ) {}

  async getData(): Promise<Elements> {
    return this.data;
  }

  dispose(): void {}
}
