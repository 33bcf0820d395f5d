// The open images at their full depth, and their labels.
import { media } from './libraries.js';

/** The page keeps three canvases of a slice's size. */
const MOST_PIXELS = 2 ** 25;
export const PERCENTILES = /** @type {const} */ ([0.1, 99.9]);
const HISTOGRAM = { bins: 64, side: 256 };

/**
 * @typedef {number | 'grey'} Source One of a picture's channels, or the brightness of its colours.
 * @typedef {readonly [low: number, high: number]} Window
 * @typedef {object} View What the model sees of an image, and so what the page shows.
 * @property {Source[]} sources
 * @property {Window[]} windows one for each source
 * @property {boolean} isAuto whether the windows are still those that `autoWindow` gave
 */

/** @param {Source} source */
const channelsOf = (source) => (source === 'grey' ? source : [source]);

/**
 * The options of `toTensor` that make a number of channels of a view. Its sources repeat until there are enough.
 * @param {View} view
 * @param {number} count
 */
export function viewOptions({ sources, windows }, count) {
  if (sources[0] === 'grey') return { channels: /** @type {const} */ ('grey'), window: windows };
  const places = Array.from({ length: count }, (_, channel) => channel % sources.length);
  return { channels: places.map((place) => Number(sources[place])), window: places.map((place) => windows[place]) };
}

/** A slice's labels, which are 0 where there is none. An edit makes a new plane. */
export class Plane {
  /**
   * @param {Image} image
   * @param {number} slice
   * @param {Uint8Array} labels
   */
  constructor(image, slice, labels) {
    this.image = image;
    this.slice = slice;
    this.labels = labels;
    this.key = `${image.id} ${slice}`;
    /** @type {number[][]} */
    const lists = [];
    for (let pixel = 0; pixel < labels.length; pixel++) {
      if (!labels[pixel]) continue;
      lists[labels[pixel]] ??= [];
      lists[labels[pixel]].push(pixel);
    }
    this.pixelsByLabel = lists.map((list) => Uint32Array.from(list));
  }

  /** The labelled pixels that an earlier plane lacks, or has otherwise. @param {Plane} [earlier] */
  paintedSince(earlier) {
    const isNew = (/** @type {number} */ pixel) => this.labels[pixel] !== earlier?.labels[pixel];
    return Uint32Array.from(this.pixelsByLabel.flatMap((pixels) => Array.from(pixels.filter(isNew))));
  }
}

export class Image {
  /** @type {View} */
  view = { sources: [], windows: [], isAuto: false };
  /** @type {Map<number, Plane>} by slice */
  planes = new Map();
  /** @type {Map<number, Promise<import('dunlin/media').Raster>>} The labelled slices, and the one last read. */
  #rasters = new Map();
  #file;

  /**
   * @param {string} id
   * @param {import('dunlin/media').ImageFile} file
   * @param {import('dunlin/media').Raster} middle the stack's middle slice
   */
  constructor(id, file, middle) {
    const { width, height, channels, maxValue } = middle;
    this.id = id;
    this.facts = {
      width,
      height,
      maxValue,
      slices: file.slices,
      channels: channels.length,
      bits: 8 * channels[0].BYTES_PER_ELEMENT,
    };
    this.#file = file;
    this.#rasters.set(file.slices >> 1, Promise.resolve(middle));
  }

  /** @type {(id: string, blob: Blob) => Promise<Image>} */
  static async open(id, blob) {
    const file = await media.openImage(blob);
    const raster = await file.read(file.slices >> 1);
    if (raster.width * raster.height <= MOST_PIXELS) return new Image(id, file, raster);
    throw new Error(
      `it has ${raster.width} × ${raster.height} pixels, and this page takes ${Math.floor(MOST_PIXELS / 1e6)} million`,
    );
  }

  /** @param {number} slice */
  read(slice) {
    const kept = this.#rasters.get(slice);
    if (kept) return kept;
    const raster = this.#file.read(slice);
    for (const other of this.#rasters.keys()) if (!this.planes.has(other)) this.#rasters.delete(other);
    this.#rasters.set(slice, raster);
    return raster;
  }

  /** One source is grey, two are magenta and green, and three are red, green and blue. @param {number} slice */
  async render(slice) {
    const raster = await this.read(slice);
    const count = this.view.sources.length === 1 ? 1 : 3;
    const { data } = media.toTensor(raster, { ...viewOptions(this.view, count), type: 'uint8' }).tensor;
    const picture = new ImageData(raster.width, raster.height);
    const [levels, rgba, pixels] = [
      /** @type {Uint8Array} */ (data),
      picture.data.fill(255),
      raster.width * raster.height,
    ];
    for (let colour = 0; colour < 3; colour++) {
      const start = (colour % count) * pixels;
      for (let pixel = 0; pixel < pixels; pixel++) rgba[4 * pixel + colour] = levels[start + pixel];
    }
    return picture;
  }

  /** @type {(slice: number, source: Source) => Promise<Window>} */
  async autoWindow(slice, source) {
    return media.autoWindow(await this.read(slice), channelsOf(source), PERCENTILES)[0];
  }

  /**
   * A source's least and greatest sample, and a histogram between them, of some of its pixels.
   * @param {number} slice
   * @param {Source} source
   */
  async histogram(slice, source) {
    const [raster, channels, { bins, side }] = [await this.read(slice), channelsOf(source), HISTOGRAM];
    const [range] = media.autoWindow(raster, channels, [0, 100]);
    const { tensor } = media.toTensor(raster, {
      channels,
      window: range,
      width: side,
      height: side,
      filter: 'nearest',
    });
    const counts = Array(bins).fill(0);
    for (const value of /** @type {Float32Array} */ (tensor.data))
      counts[Math.min(Math.floor(value * bins), bins - 1)]++;
    return { range, counts };
  }
}
