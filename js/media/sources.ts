// The pictures that a browser has: their sizes, and their pixels.
import { checkSize, fromRgba, type Raster, type Size } from './raster.js';

export type Picture = Raster | ImageData | CanvasImageSource;

export const isRaster = (picture: Picture): picture is Raster => Array.isArray((picture as Raster).channels);

/** An element's `width` is its size on the page, so the others come first. */
export function sizeOf(picture: Picture): Size {
  const sizes = Object(picture) as Record<string, number | undefined>;
  const width = sizes.naturalWidth ?? sizes.videoWidth ?? sizes.displayWidth ?? sizes.width;
  const height = sizes.naturalHeight ?? sizes.videoHeight ?? sizes.displayHeight ?? sizes.height;
  if (typeof width !== 'number' || typeof height !== 'number')
    throw new TypeError('a picture is an image, canvas, video, VideoFrame, ImageBitmap, ImageData or raster');
  const hasNoFrame = sizes.readyState !== undefined && sizes.readyState < 2;
  if (!width || !height || hasNoFrame) throw new Error('the picture is empty: it has not loaded yet, or is closed');
  return { width, height };
}

/** Kept from frame to frame. */
let scratch: OffscreenCanvasRenderingContext2D | undefined;

function readPixels(picture: CanvasImageSource, { width, height }: Size): ImageData {
  scratch ??= new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true }) ?? undefined;
  const context = scratch as OffscreenCanvasRenderingContext2D;
  Object.assign(context.canvas, { width, height });
  context.drawImage(picture, 0, 0, width, height);
  try {
    return context.getImageData(0, 0, width, height);
  } catch (error) {
    // A picture from another origin has tainted the canvas for good.
    scratch = undefined;
    throw error;
  }
}

export function toRaster(picture: Picture): Raster {
  const size = sizeOf(picture);
  if (isRaster(picture)) return picture;
  checkSize(size, 4);
  return fromRgba('data' in picture ? picture : readPixels(picture, size));
}
