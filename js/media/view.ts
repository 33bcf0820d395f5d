// How a model's output is read as a picture, for the CPU and the GPU alike.
import { oneOf } from './checks.js';
import type { Layout } from './conversion.js';
import type { Mapping } from './geometry.js';
import { checkSize, type Size } from './raster.js';

export interface ViewOptions {
  /** From `toTensor`. The output is then carried back to the source's size, whatever its own is. */
  mapping?: Mapping;
  layout?: Layout;
}

/** Along one axis, the centre of the view's pixel i lies at `(i + 0.5) * step + start` in the output. */
export interface Axis {
  start: number;
  step: number;
  /** Pixels whose centres lie outside these bounds are ones that the model did not see. */
  least: number;
  most: number;
  /** Between neighbours in the output's elements. */
  stride: number;
}

export interface View extends Size {
  channels: number;
  channelStride: number;
  x: Axis;
  y: Axis;
  /** Reals are interpolated. Whole numbers may be classes, which have nothing between them. */
  isSmooth: boolean;
}

function shapeOf(dims: readonly number[], layout: Layout): [channels: number, height: number, width: number] {
  const own = dims.length === 2 ? (layout === 'NCHW' ? [1, ...dims] : [...dims, 1]) : dims.slice(-3);
  if (dims.length < 2 || dims.slice(0, -3).some((size) => size !== 1) || dims.includes(0))
    throw new RangeError(`a tensor of [${dims}] is not one picture: it should be [1,C,H,W], [C,H,W] or [H,W]`);
  const [a, b, c] = own as [number, number, number];
  return layout === 'NCHW' ? [a, b, c] : [c, a, b];
}

function axisOf(mapping: Mapping | undefined, axis: 'x' | 'y', length: number, stride: number): Axis {
  if (!mapping) return { start: 0, step: 1, least: 0, most: length, stride };
  const side = axis === 'x' ? 'width' : 'height';
  const { region, box, tensor } = mapping;
  const zoom = length / tensor[side];
  const step = (zoom * box[side]) / region[side];
  const [least, most] = [Math.max(0, zoom * box[axis]), Math.min(length, zoom * (box[axis] + box[side]))];
  return { start: zoom * box[axis] - step * region[axis], step, least, most, stride };
}

export function viewOf(
  tensor: { type: string; dims: readonly number[] },
  { mapping, layout = 'NCHW' }: ViewOptions,
): View {
  const [channels, height, width] = shapeOf(tensor.dims, oneOf('layout', layout, ['NCHW', 'NHWC']));
  const pixelStride = layout === 'NCHW' ? 1 : channels;
  const size = mapping?.source ?? { width, height };
  checkSize(size, 1);
  return {
    width: size.width,
    height: size.height,
    channels,
    channelStride: layout === 'NCHW' ? width * height : 1,
    x: axisOf(mapping, 'x', width, pixelStride),
    y: axisOf(mapping, 'y', height, width * pixelStride),
    isSmooth: tensor.type.startsWith('float'),
  };
}
