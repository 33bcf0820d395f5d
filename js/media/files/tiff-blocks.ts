// The strips or tiles of a TIFF's page, where geotiff.js needs help with them.
import { BaseDecoder, type GeoTIFFImage, getDecoder, type Pool } from 'geotiff';
import { checkSize } from '../raster.js';
import { decodeLzw } from './lzw.js';

type Page = GeoTIFFImage;
type Parameters = BaseDecoder['parameters'];

const HORIZONTAL_DIFFERENCES = 2;
const PLANAR = 2;
const COMPRESSION = { lzw: 5, zstandard: 50000 };
/** geotiff.js's time grows with their square. */
const MAX_CHANNELS = 4096;

const planeCount = (page: Page): number => (page.planarConfiguration === PLANAR ? page.getSamplesPerPixel() : 1);

/** geotiff.js starts on every block that the sizes imply, which for a damaged size may be millions. */
export async function checkBlocks(page: Page): Promise<void> {
  const [bits, channels] = [page.getBitsPerSample(), page.getSamplesPerPixel()];
  if (!(bits >= 1 && bits <= 64)) throw new Error(`the picture is damaged: its samples have ${bits} bits`);
  if (channels > MAX_CHANNELS) throw new Error(`${channels} channels are more than the limit of ${MAX_CHANNELS}`);
  const [width, height] = [page.getTileWidth(), page.getTileHeight()];
  checkSize({ width, height }, channels);
  const wanted = Math.ceil(page.getWidth() / width) * Math.ceil(page.getHeight() / height) * planeCount(page);
  const offsets = await page.fileDirectory.loadValue(page.isTiled ? 'TileOffsets' : 'StripOffsets');
  if ((offsets?.length ?? 0) < wanted) throw new Error('the picture is damaged: it lacks some strips or tiles');
}

class BlockDecoder extends BaseDecoder {
  constructor(
    private readonly page: Page,
    private readonly compression: number,
    parameters: Parameters,
    /** geotiff.js undoes differences in little-endian order only. */
    private readonly swapsBytes: boolean,
  ) {
    super(parameters);
  }

  override async decodeBlock(stored: ArrayBufferLike): Promise<ArrayBufferLike> {
    const block = await this.decompress(stored);
    const [bytes, size] = [new Uint8Array(block), this.page.getBitsPerSample() / 8];
    for (let at = 0; this.swapsBytes && at < bytes.length; at += size) bytes.subarray(at, at + size).reverse();
    return block;
  }

  private async decompress(stored: ArrayBufferLike): Promise<ArrayBufferLike> {
    const { page, compression, parameters } = this;
    const most = Math.ceil((page.getTileWidth() * page.getTileHeight() * page.getBytesPerPixel()) / planeCount(page));
    if (compression === COMPRESSION.lzw) return decodeLzw(new Uint8Array(stored), most);
    if (compression !== COMPRESSION.zstandard) return (await getDecoder(compression, parameters)).decodeBlock(stored);
    const zstd = new (await import('zstddec/stream')).ZSTDDecoder();
    await zstd.init();
    // Unless it is told the most that a block holds, it may never return from a damaged one.
    return zstd.decode(new Uint8Array(stored), most).buffer;
  }
}

/** Options for reading the page. */
export async function decoderOf(page: Page, isBigEndian: boolean): Promise<{ pool: Pool }> {
  const swapsBytes = isBigEndian && (await page.fileDirectory.loadValue('Predictor')) === HORIZONTAL_DIFFERENCES;
  const bindParameters: Pool['bindParameters'] = (compression, parameters) =>
    new BlockDecoder(page, compression, parameters, swapsBytes) as never;
  return { pool: { bindParameters } as Pool };
}
