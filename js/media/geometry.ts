// Where a picture lies in a tensor. Sizes and offsets are rounded as Pillow and torchvision round them.
import { oneOf, wholeNumber } from './checks.js';
import type { Size } from './raster.js';

export interface Box extends Size {
  x: number;
  y: number;
}

export interface Fitting {
  /** Of the tensor. With one of them the other keeps the picture's shape, and with neither nothing is resized. */
  width?: number;
  height?: number;
  /** How a picture of another shape is made to fit. The default is 'stretch'. */
  fit?: 'stretch' | 'crop' | 'letterbox';
  /** With 'crop', the share of the resized picture's shorter side that is kept: 224 / 256 for ImageNet. */
  cropFraction?: number;
  /** The part of the picture to use, in whole pixels. */
  region?: Box;
  /** The last column and row are repeated until both sizes are multiples of this. */
  multiple?: number;
}

/** Coordinates are continuous: pixel (0, 0) has its centre at (0.5, 0.5). */
export class Mapping {
  constructor(
    /** The whole picture. */
    readonly source: Size,
    /** The part of it that was used. */
    readonly region: Box,
    /** The tensor, with any padding. */
    readonly tensor: Size,
    /** Where the region lies in the tensor. After a crop it reaches outside. */
    readonly box: Box,
  ) {}

  toSource(x: number, y: number): [x: number, y: number] {
    return carry(x, y, this.box, this.region);
  }

  toTensor(x: number, y: number): [x: number, y: number] {
    return carry(x, y, this.region, this.box);
  }
}

const carry = (x: number, y: number, from: Box, to: Box): [number, number] => [
  to.x + ((x - from.x) * to.width) / from.width,
  to.y + ((y - from.y) * to.height) / from.height,
];

/** As Python does: a half goes to the even side. */
function round(value: number): number {
  const up = Math.round(value);
  return up - value === 0.5 && up % 2 ? up - 1 : up;
}

function regionOf(source: Size, { region }: Fitting): Box {
  if (!region) return { x: 0, y: 0, ...source };
  const { x, y, width, height } = region;
  const isInside = x >= 0 && y >= 0 && x + width <= source.width && y + height <= source.height;
  if ([x, y, width, height].every(Number.isInteger) && width > 0 && height > 0 && isInside)
    return { x, y, width, height };
  throw new RangeError(`region must be whole pixels inside the picture's ${source.width} x ${source.height}`);
}

/** The size before it is padded to a multiple. */
export function frameOf(region: Size, { width, height }: Fitting): Size {
  if (width !== undefined) wholeNumber('width', width);
  if (height !== undefined) wholeNumber('height', height);
  const zoom = width ? width / region.width : height ? height / region.height : 1;
  const zoomed = (size: number): number => Math.max(1, round(size * zoom));
  return { width: width ?? zoomed(region.width), height: height ?? zoomed(region.height) };
}

function resizedFor(region: Size, frame: Size, { fit = 'stretch', cropFraction = 1 }: Fitting): Size {
  if (oneOf('fit', fit, ['stretch', 'crop', 'letterbox']) === 'stretch') return frame;
  if (!(cropFraction > 0 && cropFraction <= 1)) throw new RangeError('cropFraction must be above 0, and at most 1');
  const isWider = region.width * frame.height > frame.width * region.height;
  const [set, free] = isWider === (fit === 'crop') ? (['height', 'width'] as const) : (['width', 'height'] as const);
  const side = fit === 'crop' ? Math.floor(frame[set] / cropFraction + 1e-9) : frame[set];
  const other = (fit === 'crop' ? Math.floor : round)((side * region[free]) / region[set]);
  return { [set]: side, [free]: Math.max(1, other) } as unknown as Size;
}

export function mappingFor(source: Size, fitting: Fitting): Mapping {
  const region = regionOf(source, fitting);
  const frame = frameOf(region, fitting);
  const resized = resizedFor(region, frame, fitting);
  const multiple = wholeNumber('multiple', fitting.multiple ?? 1);
  const padded = (size: number): number => Math.ceil(size / multiple) * multiple;
  const box = {
    x: round((frame.width - resized.width) / 2),
    y: round((frame.height - resized.height) / 2),
    ...resized,
  };
  return new Mapping(source, region, { width: padded(frame.width), height: padded(frame.height) }, box);
}
