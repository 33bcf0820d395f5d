// A picture's tensor in a GPU buffer.
import type { Conversion } from '../conversion.js';
import type { Elements, ImageTensor } from '../tensor.js';
import { BUFFER } from './device.js';

export const TENSOR_USAGE = BUFFER.storage | BUFFER.copySource;

const ARRAYS = { float32: Float32Array, float16: Uint16Array, uint8: Uint8Array };

export const elementBytes = (type: ImageTensor['type']): number => ARRAYS[type].BYTES_PER_ELEMENT;

export class GpuTensor implements ImageTensor {
  readonly location = 'gpu-buffer';
  readonly type: ImageTensor['type'];
  readonly dims: readonly number[];

  constructor(
    { type, dims }: Conversion,
    private readonly device: GPUDevice,
    private buffer: GPUBuffer | undefined,
    private readonly release: (buffer: GPUBuffer) => void,
  ) {
    this.type = type;
    this.dims = [...dims];
  }

  get data(): Elements {
    throw new Error('the tensor is on a GPU: call its getData()');
  }

  get gpuBuffer(): GPUBuffer {
    if (!this.buffer) throw new Error('the tensor has been disposed');
    return this.buffer;
  }

  async getData(): Promise<Elements> {
    const { device, gpuBuffer } = this;
    const staging = device.createBuffer({ size: gpuBuffer.size, usage: BUFFER.mapRead | BUFFER.copyTarget });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(gpuBuffer, 0, staging, 0, gpuBuffer.size);
    device.queue.submit([encoder.finish()]);
    await staging.mapAsync(BUFFER.mapRead);
    const copy = staging.getMappedRange().slice(0);
    staging.destroy();
    return new ARRAYS[this.type](
      copy,
      0,
      this.dims.reduce((count, size) => count * size),
    );
  }

  dispose(): void {
    if (this.buffer) this.release(this.buffer);
    this.buffer = undefined;
  }
}
