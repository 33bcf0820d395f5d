// JPEG files, through jpeg-js, where there is no browser to decode them.
import decoder from 'jpeg-js';
import { fromRgba, type Raster, upright } from '../raster.js';

const LIMITS = { maxResolutionInMP: 64, maxMemoryUsageInMB: 2048 };

export async function readJpeg(file: Uint8Array): Promise<Raster> {
  const image = decoder.decode(file, { useTArray: true, ...LIMITS });
  // It starts with the last byte of the segment's name.
  const exif = (image as { exifBuffer?: Uint8Array }).exifBuffer?.subarray(1);
  return upright(fromRgba(image), exif && (await (await import('./tiff.js')).readOrientation(exif)));
}
