// Opens and writes pictures' files. Each format's library is loaded when it is first needed.
import type { Colour, ImageFile, Raster } from '../raster.js';
import { toRaster } from '../sources.js';

/** TypeScript before 5.7 cannot read `Uint8Array<ArrayBuffer>`. */
type Bytes = ReturnType<Uint8Array['slice']>;

const SIGNATURES = { png: /^\x89PNG/, tiff: /^(II[*+]\0|MM\0[*+])/, jpeg: /^\xff\xd8\xff/ };

async function bytesOf(file: Blob | ArrayBuffer | Uint8Array): Promise<Uint8Array> {
  if (ArrayBuffer.isView(file)) return file;
  if (typeof file !== 'object' || !file) throw new TypeError('a file is given as a Blob, an ArrayBuffer or bytes');
  return new Uint8Array('arrayBuffer' in file ? await file.arrayBuffer() : file);
}

function refuse(): never {
  throw new Error('it is not a picture that this browser can read, nor a TIFF');
}

/** The samples are as the file has them, with no colour profile applied. */
async function decodeInBrowser(blob: Blob): Promise<Raster> {
  const bitmap = await createImageBitmap(blob, { colorSpaceConversion: 'none' }).catch(refuse);
  try {
    return toRaster(bitmap);
  } finally {
    bitmap.close();
  }
}

/** Only an image element decodes SVG. */
async function drawSvg(blob: Blob): Promise<Raster> {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
  await image
    .decode()
    .catch(refuse)
    .finally(() => URL.revokeObjectURL(image.src));
  return toRaster(image);
}

const single = (raster: Raster): ImageFile => ({ slices: 1, read: async () => raster });

async function openBytes(bytes: Uint8Array): Promise<ImageFile> {
  const start = String.fromCharCode(...bytes.subarray(0, 4));
  if (SIGNATURES.tiff.test(start)) return (await import('./tiff.js')).openTiff(bytes);
  if (SIGNATURES.png.test(start)) return single(await (await import('./png.js')).readPng(bytes));
  if (typeof createImageBitmap === 'function') return single(await decodeInBrowser(new Blob([bytes as BlobPart])));
  if (SIGNATURES.jpeg.test(start)) return single(await (await import('./jpeg.js')).readJpeg(bytes));
  throw new Error('it is not a PNG, JPEG or TIFF file');
}

/** The libraries meet a short file as an index out of range, and some throw text. */
function explain(cause: unknown): never {
  if (cause instanceof Error && cause.name === 'Error') throw cause;
  throw new Error(`the picture is damaged or cut off (${(cause as Error)?.message ?? cause})`, { cause });
}

/** Opens a TIFF or a PNG at its full depth, a JPEG, or any other picture that the browser reads. */
export async function openImage(file: Blob | ArrayBuffer | Uint8Array): Promise<ImageFile> {
  const isSvg = (file as Blob)?.type?.startsWith('image/svg') && typeof Image === 'function';
  const { slices, read } = isSvg
    ? single(await drawSvg(file as Blob))
    : await openBytes(await bytesOf(file)).catch(explain);
  return {
    slices,
    async read(slice = 0) {
      if (Number.isInteger(slice) && slice >= 0 && slice < slices) return read(slice).catch(explain);
      throw new RangeError(`there is no slice ${slice}: the file has ${slices}`);
    },
  };
}

/** Writes one or three channels of 8 or 16 bits. With a palette, the one channel holds places in it. */
export async function encodePng(raster: Raster, palette?: readonly Colour[]): Promise<Bytes> {
  return (await import('./png.js')).writePng(raster, palette);
}

/** Writes any channels of any type. Several rasters make a stack. */
export async function encodeTiff(slices: Raster | readonly Raster[]): Promise<Bytes> {
  return (await import('./tiff-writer.js')).writeTiff([slices].flat());
}
