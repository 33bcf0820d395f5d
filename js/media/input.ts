// A picture becomes a tensor.
import type { Tensor } from 'onnxruntime-common';
import { conversionFor, type TensorOptions } from './conversion.js';
import { convertOnCpu, depthOf } from './cpu-input.js';
import type { Mapping } from './geometry.js';
import { type Picture, toRaster } from './sources.js';

export interface PictureTensor {
  /** A feed for `run`. */
  tensor: Tensor;
  /** From the tensor's coordinates to the picture's, and back. */
  mapping: Mapping;
}

/** Resizes and normalises a picture. A video is read at the call. */
export function toTensor(picture: Picture, options: TensorOptions = {}): PictureTensor {
  const raster = toRaster(picture);
  const conversion = conversionFor(depthOf(raster), options);
  const { type, dims, mapping } = conversion;
  return { tensor: { type, dims, data: convertOnCpu(raster, conversion) } as unknown as Tensor, mapping };
}
