// dunlin/media: pictures to tensors and back. It imports nothing of the engine, so a page never holds two copies.
export { CLASS_PALETTE } from './colours.js';
export { autoWindow } from './contrast.js';
export type { TensorOptions } from './conversion.js';
export { type LabelOptions, toLabels } from './cpu-output.js';
export { draw } from './draw.js';
export { encodePng, encodeTiff, openImage } from './files/open.js';
export type { Mapping } from './geometry.js';
export { type ToTensorResult, toTensor } from './input.js';
export type { ImageFile, Raster } from './raster.js';
export type { Picture } from './sources.js';
export type { DrawOptions } from './style.js';
export type { ImageTensor } from './tensor.js';
