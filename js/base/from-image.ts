// Mends onnxruntime's `Tensor.fromImage`, which takes no video or canvas, and crops or does nothing where it is asked to
// resize. The picture is drawn here, and the original is left to order and scale its pixels.
import { type TensorFromImageDataOptions as Options, Tensor, type TypedTensor } from 'onnxruntime-common';
import { failure } from './platform.js';
import { classOf } from './sources.js';

declare module 'onnxruntime-common' {
  interface TensorFactory {
    fromImage(picture: CanvasImageSource, options?: Options): Promise<TypedTensor<'float32'> | TypedTensor<'uint8'>>;
  }
}

const fromImageData = Tensor.fromImage as (pixels: ImageData, options?: Options) => Promise<Tensor>;

async function download(url: string): Promise<HTMLImageElement> {
  const image = Object.assign(new Image(), { crossOrigin: 'anonymous', src: url });
  await image.decode().catch((cause) => Promise.reject(failure(`cannot load ${url}`, cause)));
  return image;
}

function pixelsOf(picture: CanvasImageSource, { resizedWidth, resizedHeight }: Options): ImageData {
  const sizes = picture as unknown as Record<string, number>;
  const width = resizedWidth ?? sizes.videoWidth ?? sizes.displayWidth ?? sizes.width;
  const height = resizedHeight ?? sizes.videoHeight ?? sizes.displayHeight ?? sizes.height;
  if (!width || !height) throw new Error('it is not a picture, or has not loaded yet');
  const canvas = globalThis.document?.createElement('canvas') ?? new OffscreenCanvas(1, 1);
  const context = Object.assign(canvas, { width, height }).getContext('2d') as CanvasRenderingContext2D;
  context.imageSmoothingQuality = 'high';
  context.drawImage(picture, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

/** As in the original, an image element gives four channels unless the options say otherwise, and the rest three. */
async function fromImage(picture: CanvasImageSource | ImageData | string, options?: Options): Promise<Tensor> {
  const kind = classOf(picture);
  if (kind === 'ImageData' && !options?.resizedWidth && !options?.resizedHeight)
    return fromImageData(picture as ImageData, options);
  const drawable =
    typeof picture === 'string'
      ? await download(picture)
      : kind === 'ImageData'
        ? await createImageBitmap(picture)
        : picture;
  const tensorFormat = options?.tensorFormat ?? (kind === 'HTMLImageElement' ? 'RGBA' : 'RGB');
  const pixels = pixelsOf(drawable as CanvasImageSource, options ?? {});
  return fromImageData(pixels, { ...options, tensorFormat, resizedWidth: pixels.width, resizedHeight: pixels.height });
}

Object.assign(Tensor, { fromImage });
