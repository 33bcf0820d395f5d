// PNG files, through fast-png. A canvas would cut them to 8 bits.
import { type DecodedPng, decode, encode } from 'fast-png';
import { type Colour, checkSize, deinterleave, interleave, type Raster, type Samples, upright } from '../raster.js';

const SIGNATURE_BYTES = 8;
/** By the header's colour type. A palette's entries may have alpha. */
const CHANNELS = [1, 0, 3, 4, 2, 0, 4];

/** A chunk is its length, its name, its content and a checksum. */
function findChunk(file: Uint8Array, name: string): DataView | undefined {
  const view = new DataView(file.buffer, file.byteOffset, file.length);
  for (let at = SIGNATURE_BYTES; at + 8 <= file.length; at += view.getUint32(at) + 12) {
    if (String.fromCharCode(...file.subarray(at + 4, at + 8)) !== name) continue;
    return new DataView(file.buffer, file.byteOffset + at + 8, view.getUint32(at));
  }
  return undefined;
}

function checkHeader(file: Uint8Array): void {
  const header = findChunk(file, 'IHDR');
  if (!header || !findChunk(file, 'IEND')) throw new Error('the picture is damaged or cut off');
  checkSize({ width: header.getUint32(0), height: header.getUint32(4) }, CHANNELS[header.getUint8(9)] ?? 1);
  // fast-png would give wrong pixels.
  if (header.getUint8(8) < 8 && header.getUint8(12))
    throw new Error('an interlaced PNG of under 8 bits cannot be read: save it without interlacing');
}

/** Samples of under 8 bits share bytes, and each row starts on a new one. */
function unpack({ data, depth, width, height }: DecodedPng): Samples {
  if (depth >= 8) return data as Samples;
  const rowBytes = Math.ceil((width * depth) / 8);
  return new Uint8Array(width * height).map((_, i) => {
    const bit = (i % width) * depth;
    const byte = data[Math.floor(i / width) * rowBytes + (bit >> 3)] as number;
    return (byte >> (8 - depth - (bit & 7))) & ((1 << depth) - 1);
  });
}

function toPlanes(png: DecodedPng): Omit<Raster, 'width' | 'height'> {
  const { palette, transparency } = png;
  const channels = deinterleave(unpack(png), png.channels);
  const [first] = channels as [Samples];
  if (palette && png.channels === 1) {
    const part = (i: number): Samples => first.map((index) => palette[index]?.[i] ?? 0);
    const alpha = palette[0]?.length === 4 && { alpha: part(3) };
    return { channels: [0, 1, 2].map(part), maxValue: 255, indices: first, ...alpha };
  }
  const maxValue = 2 ** png.depth - 1;
  if (png.channels % 2 === 0) return { alpha: channels.pop() as Samples, channels, maxValue };
  const isClear = (i: number): boolean => channels.every((plane, channel) => plane[i] === transparency?.[channel]);
  return { channels, maxValue, ...(transparency && { alpha: first.map((_, i) => (isClear(i) ? 0 : maxValue)) }) };
}

export async function readPng(file: Uint8Array): Promise<Raster> {
  checkHeader(file);
  const png = decode(file, { checkCrc: true });
  const exif = findChunk(file, 'eXIf');
  const orientation = exif && (await (await import('./tiff.js')).readOrientation(exif));
  return upright({ width: png.width, height: png.height, ...toPlanes(png) }, orientation);
}

export function writePng({ width, height, channels, alpha }: Raster, palette?: readonly Colour[]) {
  const planes = alpha ? [...channels, alpha] : channels;
  const data = interleave(planes);
  if (!(data instanceof Uint8Array || data instanceof Uint16Array) || ![1, 3].includes(channels.length))
    throw new Error('a PNG holds one or three channels of 8 or 16 bits: write a TIFF');
  const depth = data instanceof Uint8Array ? 8 : 16;
  if (palette && (depth > 8 || planes.length > 1 || palette.length > 256))
    throw new Error('a palette has up to 256 colours, and goes with one channel of 8 bits');
  const indexed = palette && { palette: palette.map((colour) => [...colour]) };
  return encode({ width, height, data, depth, channels: planes.length, ...indexed }) as Uint8Array<ArrayBuffer>;
}
