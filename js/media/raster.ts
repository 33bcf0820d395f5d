// A picture as numbers, at the depth of its file.

export type Samples =
  Uint8Array | Uint16Array | Uint32Array | Int8Array | Int16Array | Int32Array | Float32Array | Float64Array;

export interface Size {
  width: number;
  height: number;
}

export interface Raster extends Size {
  /** A plane for each channel, row by row: one for grey, three for colour, or whatever a microscope recorded. */
  channels: Samples[];
  /** The value of full brightness, such as 255 or 65535. It is 1 for reals. */
  maxValue: number;
  /** From 0 to `maxValue`, and not premultiplied. */
  alpha?: Samples;
  /** For a file with a palette, each pixel's place in it. `channels` has the colours. */
  indices?: Samples;
}

export interface ImageFile {
  /** More than 1 for a stack in depth or time. */
  slices: number;
  /** Decodes a slice, by default the first. */
  read(slice?: number): Promise<Raster>;
}

/** Each from 0 to 255. */
export type Colour = readonly [red: number, green: number, blue: number];

/** Of all the channels of one slice. */
const MAX_SAMPLES = 2 ** 28;

export const isReal = (samples: Samples): boolean => samples instanceof Float32Array || samples instanceof Float64Array;

const samplesLike = <T extends Samples>(samples: T, length: number): T =>
  new (samples.constructor as new (length: number) => T)(length);

/** Call it before the room is taken, since a few bytes can claim any size. */
export function checkSize({ width, height }: Size, channels: number): void {
  if (!(width >= 1 && height >= 1 && channels >= 1)) throw new Error('it has no pixels');
  if (width * height * channels <= MAX_SAMPLES) return;
  throw new Error(`${width} x ${height} pixels of ${channels} channel(s) are more than the limit of 2^28 samples`);
}

export function deinterleave(pixels: Samples, count: number): Samples[] {
  return Array.from({ length: count }, (_, channel) => {
    const plane = samplesLike(pixels, pixels.length / count);
    for (let i = 0; i < plane.length; i++) plane[i] = pixels[i * count + channel] as number;
    return plane;
  });
}

export function interleave<T extends Samples>(planes: readonly T[]): T {
  const [first] = planes as [T];
  const pixels = samplesLike(first, first.length * planes.length);
  planes.forEach((plane, channel) => {
    for (let i = 0; i < plane.length; i++) pixels[i * planes.length + channel] = plane[i] as number;
  });
  return pixels;
}

export function fromRgba({ width, height, data }: Size & { data: Uint8Array | Uint8ClampedArray }): Raster {
  const channels = deinterleave(new Uint8Array(data.buffer, data.byteOffset, data.length), 4);
  const alpha = channels.pop() as Uint8Array;
  return { width, height, channels, maxValue: 255, ...(!isOpaque(alpha) && { alpha }) };
}

function isOpaque(alpha: Uint8Array): boolean {
  for (let i = 0; i < alpha.length; i++) if (alpha[i] !== 255) return false;
  return true;
}

/** Turns a picture upright. EXIF numbers the eight ways in which it may be stored, and those from 5 swap the axes. */
export function upright(raster: Raster, orientation = 1): Raster {
  if (!(orientation >= 2 && orientation <= 8)) return raster;
  const stored: Size = raster;
  const across = [2, 3, 7, 8].includes(orientation) ? -1 : 1;
  const down = [3, 4, 6, 7].includes(orientation) ? -stored.width : stored.width;
  const origin = (across < 0 ? stored.width - 1 : 0) + (down < 0 ? (stored.height - 1) * stored.width : 0);
  const [width, height, xStep, yStep] =
    orientation >= 5 ? [stored.height, stored.width, down, across] : [stored.width, stored.height, across, down];
  const turn = (plane: Samples): Samples => {
    const turned = samplesLike(plane, plane.length);
    for (let y = 0, i = 0; y < height; y++)
      for (let x = 0; x < width; x++) turned[i++] = plane[origin + x * xStep + y * yStep] as number;
    return turned;
  };
  const { alpha, indices, channels, maxValue } = raster;
  const extras = { ...(alpha && { alpha: turn(alpha) }), ...(indices && { indices: turn(indices) }) };
  return { width, height, channels: channels.map(turn), maxValue, ...extras };
}
