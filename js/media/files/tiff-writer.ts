// Writes plain little-endian TIFF, which geotiff.js cannot do for a stack. Each page is one strip, then its directory.
// Colour is interleaved; other channels get a page each, in the order that ImageJ's description gives them.
import { interleave, isReal, type Raster, type Samples } from '../raster.js';

const [ASCII, SHORT, LONG] = [2, 3, 4];
const ENTRY_BYTES = 12;

type Values = Uint8Array | Uint16Array | Uint32Array;
type Entry = [tag: number, values: Values];

const bytesOf = (view: ArrayBufferView): Uint8Array => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const shorts = (value: number, count = 1): Uint16Array => new Uint16Array(count).fill(value);

function sampleFormat(samples: Samples): number {
  const isSigned = samples instanceof Int8Array || samples instanceof Int16Array || samples instanceof Int32Array;
  return isReal(samples) ? 3 : isSigned ? 2 : 1;
}

class TiffWriter {
  private readonly parts: Uint8Array[] = [];
  private length = 0;
  /** Where the next directory's place is to be written. */
  private link: DataView;

  constructor() {
    const header = Uint8Array.of(0x49, 0x49, 42, 0, 0, 0, 0, 0);
    this.append(header);
    this.link = new DataView(header.buffer, 4);
  }

  addPage({ width, height }: Raster, planes: Samples[], description?: string): void {
    const strip = interleave(planes);
    const text: Entry[] = description ? [[270, new TextEncoder().encode(`${description}\0`)]] : [];
    this.addDirectory([
      [256, Uint32Array.of(width)],
      [257, Uint32Array.of(height)],
      [258, shorts(8 * strip.BYTES_PER_ELEMENT, planes.length)], // bits of each sample
      [259, shorts(1)], // no compression
      [262, shorts(planes.length > 1 ? 2 : 1)], // RGB, or black is zero
      ...text,
      [273, Uint32Array.of(this.append(strip))],
      [277, shorts(planes.length)],
      [278, Uint32Array.of(height)], // rows of the strip
      [279, Uint32Array.of(strip.byteLength)],
      [339, shorts(sampleFormat(strip), planes.length)],
    ]);
  }

  finish(): Uint8Array<ArrayBuffer> {
    if (this.length >= 2 ** 32) throw new Error('a TIFF file holds up to 4 GiB');
    const file = new Uint8Array(this.length);
    let at = 0;
    for (const part of this.parts) {
      file.set(part, at);
      at += part.length;
    }
    return file;
  }

  /** Gives its place, which is always even. */
  private append(content: ArrayBufferView): number {
    const place = this.length;
    this.parts.push(bytesOf(content), new Uint8Array(content.byteLength % 2));
    this.length += content.byteLength + (content.byteLength % 2);
    return place;
  }

  /** Values of over four bytes lie outside their entry. */
  private addDirectory(entries: Entry[]): void {
    const directory = new DataView(new ArrayBuffer(2 + ENTRY_BYTES * entries.length + 4));
    directory.setUint16(0, entries.length, true);
    entries.forEach(([tag, values], index) => {
      const at = 2 + ENTRY_BYTES * index;
      directory.setUint16(at, tag, true);
      directory.setUint16(at + 2, { 1: ASCII, 2: SHORT }[values.BYTES_PER_ELEMENT] ?? LONG, true);
      directory.setUint32(at + 4, values.length, true);
      bytesOf(directory).set(bytesOf(values.byteLength > 4 ? Uint32Array.of(this.append(values)) : values), at + 8);
    });
    this.link.setUint32(0, this.append(directory), true);
    this.link = new DataView(directory.buffer, directory.byteLength - 4);
  }
}

function describeForImageJ(channels: number, slices: number): string {
  return `ImageJ=1.11a\nimages=${channels * slices}\nchannels=${channels}\nslices=${slices}\nhyperstack=true\n`;
}

export function writeTiff(slices: readonly Raster[]): Uint8Array<ArrayBuffer> {
  const [first] = slices;
  if (!first?.channels.length) throw new Error('a TIFF needs a slice with a channel');
  const isColour = first.channels.length === 3 && first.channels[0] instanceof Uint8Array;
  const pages = slices.flatMap((slice) =>
    (isColour ? [slice.channels] : slice.channels.map((plane) => [plane])).map((planes) => ({ slice, planes })),
  );
  const description =
    pages.length > slices.length ? describeForImageJ(first.channels.length, slices.length) : undefined;
  const writer = new TiffWriter();
  for (const [index, { slice, planes }] of pages.entries())
    writer.addPage(slice, planes, index ? undefined : description);
  return writer.finish();
}
