// A picture becomes a tensor.
import { conversionFor, type TensorOptions } from './conversion.js';
import { convertOnCpu, depthOf } from './cpu-input.js';
import type { Mapping } from './geometry.js';
import { upload } from './gpu/device.js';
import { converterFor } from './gpu/input.js';
import { GpuTensor, TENSOR_USAGE } from './gpu/tensor.js';
import { isRaster, type Picture, sizeOf, toRaster } from './sources.js';
import { CpuTensor, type ImageTensor } from './tensor.js';

export interface ToTensorResult {
  /** A feed for `run`. */
  tensor: ImageTensor;
  /** From the tensor's coordinates to the picture's, and back. */
  mapping: Mapping;
}

function onGpu(
  picture: ImageData | CanvasImageSource,
  device: GPUDevice,
  options: TensorOptions,
): ToTensorResult | undefined {
  const depth = { ...sizeOf(picture), channels: 3, maxValue: 255, isReal: false };
  const key = JSON.stringify([depth, { ...options, device: undefined }]);
  const converter = converterFor(device, key, () => conversionFor(depth, options));
  return converter && { tensor: converter.convert(picture), mapping: converter.conversion.mapping };
}

/** With a device, the result is uploaded. */
function onCpu(picture: Picture, options: TensorOptions): ToTensorResult {
  const { device } = options;
  const raster = toRaster(picture);
  const conversion = conversionFor(depthOf(raster), options);
  const { type, dims, mapping } = conversion;
  const data = convertOnCpu(raster, conversion);
  if (!device) return { tensor: new CpuTensor(type, dims, data), mapping };
  return {
    tensor: new GpuTensor(conversion, device, upload(device, data, TENSOR_USAGE), (buffer) => buffer.destroy()),
    mapping,
  };
}

/** Resizes and normalises a picture. A video is read at the call. */
export function toTensor(picture: Picture, options: TensorOptions = {}): ToTensorResult {
  const { device } = options;
  return (device && !isRaster(picture) && onGpu(picture, device, options)) || onCpu(picture, options);
}
