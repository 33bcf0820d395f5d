// The strips or tiles of a TIFF's page, where geotiff.js needs help with them.
import { BaseDecoder, type GeoTIFFImage, getDecoder, type Pool } from 'geotiff';
import { checkSize } from '../raster.js';

type Page = GeoTIFFImage;
type Parameters = BaseDecoder['parameters'];

const HORIZONTAL_DIFFERENCES = 2;
const PLANAR = 2;
const ZSTANDARD = 50000;

const planeCount = (page: Page): number => (page.planarConfiguration === PLANAR ? page.getSamplesPerPixel() : 1);

/** geotiff.js starts on every block that the sizes imply, which for a damaged size may be millions. */
export async function checkBlocks(page: Page): Promise<void> {
  const [width, height] = [page.getTileWidth(), page.getTileHeight()];
  checkSize({ width, height }, page.getSamplesPerPixel());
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

  /** Unless it is told the most that a block holds, the Zstandard decoder may never return from a damaged one. */
  private async decompress(stored: ArrayBufferLike): Promise<ArrayBufferLike> {
    const { page, compression, parameters } = this;
    if (compression !== ZSTANDARD) return (await getDecoder(compression, parameters)).decodeBlock(stored);
    const zstd = new (await import('zstddec/stream')).ZSTDDecoder();
    await zstd.init();
    const most = (page.getTileWidth() * page.getTileHeight() * page.getBytesPerPixel()) / planeCount(page);
    return zstd.decode(new Uint8Array(stored), Math.ceil(most)).buffer;
  }
}

/** Options for reading the page. */
export async function decoderOf(page: Page, isBigEndian: boolean): Promise<{ pool: Pool }> {
  const swapsBytes = isBigEndian && (await page.fileDirectory.loadValue('Predictor')) === HORIZONTAL_DIFFERENCES;
  const bindParameters: Pool['bindParameters'] = (compression, parameters) =>
    new BlockDecoder(page, compression, parameters, swapsBytes) as never;
  return { pool: { bindParameters } as Pool };
}
