// TIFF files, through geotiff.js.
import { fromArrayBuffer, type GeoTIFF, type GeoTIFFImage, type Pool } from 'geotiff';
import { checkSize, type ImageFile, type Raster, type Samples, upright } from '../raster.js';
import { hyperstackOf, isFromImageJ } from './hyperstack.js';
import { checkBlocks, decoderOf } from './tiff-blocks.js';

type Page = GeoTIFFImage;
type Planes = Omit<Raster, 'width' | 'height'>;

const PHOTOMETRIC = { whiteIsZero: 0, blackIsZero: 1, rgb: 2, palette: 3 };
const FORMAT = { signed: 2, real: 3 };
const ALPHA = { premultiplied: 1, straight: 2 };
const TAG = { bitsPerSample: 258, sampleFormat: 339 };
/** The bits of NewSubfileType that mark a thumbnail or a mask. */
const AUXILIARY = 0b101;

async function parse({ buffer, byteOffset, byteLength }: ArrayBufferView): Promise<GeoTIFF> {
  const isWhole = byteLength === buffer.byteLength;
  const tiff = await fromArrayBuffer((isWhole ? buffer : buffer.slice(byteOffset, byteOffset + byteLength)) as never);
  // The tags that it reads later are taken for little-endian, whatever the file says.
  tiff.parser.eager = true;
  return tiff;
}

/** EXIF data has the form of a TIFF file. A picture whose EXIF is damaged is still good. */
export async function readOrientation(exif: ArrayBufferView): Promise<number | undefined> {
  const tags = await parse(exif)
    .then((tiff) => tiff.requestIFD(0))
    .catch(() => undefined);
  return tags?.loadValue('Orientation');
}

/** Files may leave out a tag of the samples, or give one value for them all. geotiff.js needs one for each. */
function withDefaults(page: Page): Page {
  const { actualizedFields: tags } = page.fileDirectory;
  for (const tag of [TAG.bitsPerSample, TAG.sampleFormat]) {
    const values = (tags.get(tag) ?? [1]) as number[];
    if (values.length === 1) tags.set(tag, Array(Math.min(page.getSamplesPerPixel(), 0xffff)).fill(values[0]));
  }
  return page;
}

/** The pages that are pictures of the first one's size and type. */
async function listPages(tiff: GeoTIFF): Promise<Page[]> {
  const pages: Page[] = [];
  const seen = new Set<number>();
  for (let next = tiff.firstIFDOffset; next; next = (pages.at(-1) as Page).fileDirectory.nextIFDByteOffset) {
    if (seen.has(next)) throw new Error('the picture is damaged: its pages form a loop');
    seen.add(next);
    pages.push(withDefaults(await tiff.getImage(pages.length)));
  }
  const pictures = pages.filter((page) => !(Number(page.fileDirectory.getValue('NewSubfileType')) & AUXILIARY));
  const form = (page: Page): string =>
    String([page.getWidth(), page.getHeight(), page.getSamplesPerPixel(), page.getBitsPerSample()]);
  return pictures.filter((page) => form(page) === form(pictures[0] as Page));
}

/** Samples that are unpacked or predicted come out little-endian, even from a big-endian file. */
async function readingOptions(page: Page, isBigEndian: boolean): Promise<{ pool: Pool }> {
  const [bits, predictor = 1] = [page.getBitsPerSample(), await page.fileDirectory.loadValue('Predictor')];
  if (bits % 8 && page.getSamplesPerPixel() > 1) throw new Error(`a colour TIFF of ${bits} bits cannot be read`);
  if (bits % 8 || predictor !== 1) page.littleEndian = true;
  return decoderOf(page, isBigEndian);
}

function maxValueOf(page: Page): number {
  const format = page.getSampleFormat();
  return format === FORMAT.real ? 1 : 2 ** (page.getBitsPerSample() - Number(format === FORMAT.signed)) - 1;
}

function withAlpha(page: Page, planes: Samples[], maxValue: number): Planes {
  const kind = page.fileDirectory.getValue('ExtraSamples')?.at(-1);
  if ((kind !== ALPHA.premultiplied && kind !== ALPHA.straight) || planes.length < 2)
    return { channels: planes, maxValue };
  const alpha = planes.pop() as Samples;
  const straighten = (plane: Samples): Samples =>
    plane.map((value, i) => Math.min(maxValue, (value * maxValue) / (alpha[i] || maxValue)));
  return { channels: kind === ALPHA.straight ? planes : planes.map(straighten), alpha, maxValue };
}

/** ImageJ's palette only says how to show the measured values, so those are kept. */
async function readPage(page: Page, isBigEndian: boolean, description: string): Promise<Planes> {
  await checkBlocks(page);
  const options = await readingOptions(page, isBigEndian);
  const kind = page.fileDirectory.getValue('PhotometricInterpretation') ?? PHOTOMETRIC.blackIsZero;
  const readColours = async () => ({ channels: [...((await page.readRGB(options)) as Samples[])], maxValue: 255 });
  if (kind > PHOTOMETRIC.palette) return readColours();
  const [planes, maxValue] = [[...((await page.readRasters(options)) as Samples[])], maxValueOf(page)];
  const [first] = planes as [Samples];
  if (kind === PHOTOMETRIC.palette && !isFromImageJ(description)) return { ...(await readColours()), indices: first };
  if (kind === PHOTOMETRIC.whiteIsZero && page.getSampleFormat() === 1) planes[0] = first.map((ink) => maxValue - ink);
  return withAlpha(page, planes, maxValue);
}

export async function openTiff(file: Uint8Array): Promise<ImageFile> {
  const tiff = await parse(file);
  const pages = await listPages(tiff);
  const [first] = pages;
  if (!first) throw new Error('it has no pixels');
  const size = { width: first.getWidth(), height: first.getHeight() };
  const description = String((await first.fileDirectory.loadValue('ImageDescription')) ?? '');
  const { slices, pagesOf } = hyperstackOf(description, pages.length, first.getSamplesPerPixel());
  checkSize(size, pagesOf(0).length * first.getSamplesPerPixel());
  const read = async (slice = 0): Promise<Raster> => {
    const parts = await Promise.all(
      pagesOf(slice).map((i) => readPage(pages[i] as Page, !tiff.littleEndian, description)),
    );
    const raster = { ...size, ...(parts[0] as Planes), channels: parts.flatMap(({ channels }) => channels) };
    return upright(raster, await first.fileDirectory.loadValue('Orientation'));
  };
  return { slices, read };
}
