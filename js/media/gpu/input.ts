// A frame becomes a tensor on the GPU. What does not change from frame to frame is kept in a converter.
import type { Channel, Conversion } from '../conversion.js';
import type { Size } from '../raster.js';
import type { Taps } from '../resample.js';
import {
  BUFFER,
  bind,
  checkFits,
  computePipeline,
  dispatch,
  oncePer,
  TEXTURE,
  TILE,
  upload,
  wholeWords,
} from './device.js';
import { ACROSS, DOWN } from './input-shaders.js';
import { elementBytes, GpuTensor, TENSOR_USAGE } from './tensor.js';

/** For each device; the least recently used goes. */
const CONVERTERS_KEPT = 4;
const SPARE_BUFFERS = 4;
const MAX_GROUPS = 65535;

const [acrossPipeline, downPipeline] = [computePipeline(ACROSS), computePipeline(DOWN)];

const recordLength = ({ stride }: Taps): number => 2 + stride;

function recordsOf(taps: Taps): Float32Array {
  const { starts, counts, weights, stride } = taps;
  const records = new Float32Array(starts.length * recordLength(taps));
  starts.forEach((start, i) => {
    records.set([start, counts[i] as number], i * recordLength(taps));
    records.set(weights.subarray(i * stride, (i + 1) * stride), i * recordLength(taps) + 2);
  });
  return records;
}

/** The shaders' `Settings`. */
function settingsOf({ channels, background, fill, mapping, layout, type, across, down }: Conversion): Float32Array {
  const vector = (part: (channel: Channel) => number | undefined): number[] =>
    [0, 1, 2, 3].map((i) => part(channels[i] ?? (channels[0] as Channel)) ?? 0);
  return Float32Array.from(
    [
      [0, 1, 2, 3].flatMap((column) => vector(({ mix }) => mix[column])),
      [...background, 0],
      vector(({ window }) => window[0]),
      vector(({ window }) => window[1] - window[0]),
      vector(({ gain }) => gain),
      vector(({ bias }) => bias),
      [fill, mapping.tensor.width, mapping.tensor.height, channels.length],
      [Number(layout === 'NHWC'), 4 / elementBytes(type), recordLength(across), recordLength(down)],
    ].flat(),
  );
}

function canConvertOnGpu(device: GPUDevice, { mapping: { source, tensor }, channels }: Conversion): boolean {
  return (
    channels.length <= 4 && Math.max(source.width, source.height, tensor.width) <= device.limits.maxTextureDimension2D
  );
}

class Converter {
  private readonly frame: GPUTexture;
  /** The frame after the first pass. */
  private readonly rows: GPUTexture;
  private readonly settings: GPUBuffer;
  private readonly across: GPUBuffer;
  private readonly down: GPUBuffer;
  private readonly bytes: number;
  private readonly acrossGroup: GPUBindGroup;
  private readonly downGroupFor: (target: GPUBuffer) => GPUBindGroup;
  /** The buffers of disposed tensors. Undefined once the converter is destroyed. */
  private spare: GPUBuffer[] | undefined = [];

  constructor(
    private readonly device: GPUDevice,
    readonly conversion: Conversion,
  ) {
    const { source, tensor } = conversion.mapping;
    this.bytes = wholeWords(conversion.dims.reduce((bytes, size) => bytes * size, elementBytes(conversion.type)));
    checkFits(device, this.bytes);
    const texture = (size: Size, format: GPUTextureFormat, usage: number): GPUTexture =>
      device.createTexture({ size, format, usage: usage | TEXTURE.sampled });
    this.frame = texture(source, 'rgba8unorm', TEXTURE.copyTarget | TEXTURE.attachment);
    this.rows = texture({ width: tensor.width, height: source.height }, 'rgba32float', TEXTURE.storage);
    this.settings = upload(device, settingsOf(conversion), BUFFER.uniform);
    this.across = upload(device, recordsOf(conversion.across), BUFFER.storage);
    this.down = upload(device, recordsOf(conversion.down), BUFFER.storage);
    this.acrossGroup = bind(device, acrossPipeline(device), [this.settings, this.frame, this.across, this.rows]);
    this.downGroupFor = oncePer((target) =>
      bind(device, downPipeline(device), [this.settings, this.rows, this.down, this.across, target]),
    );
  }

  convert(picture: ImageData | CanvasImageSource): GpuTensor {
    const { device, rows } = this;
    this.copyIn(picture);
    const target = this.spare?.pop() ?? device.createBuffer({ size: this.bytes, usage: TENSOR_USAGE });
    const encoder = device.createCommandEncoder();
    dispatch(
      encoder,
      acrossPipeline(device),
      this.acrossGroup,
      Math.ceil(rows.width / TILE),
      Math.ceil(rows.height / TILE),
    );
    dispatch(
      encoder,
      downPipeline(device),
      this.downGroupFor(target),
      Math.min(Math.ceil(this.bytes / 4 / TILE ** 2), MAX_GROUPS),
    );
    device.queue.submit([encoder.finish()]);
    return new GpuTensor(this.conversion, device, target, (buffer) => this.takeBack(buffer));
  }

  destroy(): void {
    for (const resource of [this.frame, this.rows, this.settings, this.across, this.down, ...(this.spare ?? [])])
      resource.destroy();
    this.spare = undefined;
  }

  private copyIn(picture: ImageData | CanvasImageSource): void {
    const [{ queue }, texture, size] = [this.device, this.frame, this.conversion.mapping.source];
    if ('data' in picture) queue.writeTexture({ texture }, picture.data, { bytesPerRow: 4 * size.width }, size);
    else queue.copyExternalImageToTexture({ source: picture as ImageBitmap }, { texture }, size);
  }

  private takeBack(buffer: GPUBuffer): void {
    if (this.spare && this.spare.length < SPARE_BUFFERS) this.spare.push(buffer);
    else buffer.destroy();
  }
}

const convertersOf = oncePer((_: GPUDevice) => new Map<string, Converter>());

/** `key` stands for the conversion, which is only worked out for a new one. Gives none where the CPU must do it. */
export function converterFor(device: GPUDevice, key: string, plan: () => Conversion): Converter | undefined {
  const converters = convertersOf(device);
  const known = converters.get(key);
  const conversion = known?.conversion ?? plan();
  if (!known && !canConvertOnGpu(device, conversion)) return undefined;
  const converter = known ?? new Converter(device, conversion);
  converters.delete(key);
  converters.set(key, converter);
  for (const [oldKey, old] of [...converters].slice(0, -CONVERTERS_KEPT)) {
    old.destroy();
    converters.delete(oldKey);
  }
  return converter;
}
