// Microscopes keep each channel of each slice on a page of its own. ImageJ and OME give the order in a TIFF's description.

export interface Hyperstack {
  slices: number;
  /** The pages that hold a slice's channels. */
  pagesOf(slice: number): number[];
}

/** The pages of a slice's channels are `stride` apart. */
interface Order {
  channels: number;
  stride: number;
}

export const isFromImageJ = (description: string): boolean => description.startsWith('ImageJ=');

function omeOrder(pixelsTag: string, samplesPerPixel: number): Order {
  const attribute = (name: string): string => new RegExp(`\\b${name}=["'](\\w+)`).exec(pixelsTag)?.[1] ?? '';
  const size = (axis: string): number => Number(attribute(`Size${axis}`));
  const inner = /^XY([ZT]*)C/.exec(attribute('DimensionOrder'))?.[1] ?? '';
  return { channels: size('C') / samplesPerPixel, stride: [...inner].reduce((pages, axis) => pages * size(axis), 1) };
}

function orderIn(description: string, samplesPerPixel: number): Order {
  const pixelsTag = /<(?:\w+:)?Pixels\s[^>]*>/.exec(description)?.[0];
  if (pixelsTag) return omeOrder(pixelsTag, samplesPerPixel);
  return { channels: Number((isFromImageJ(description) && /^channels=(\d+)/m.exec(description)?.[1]) || 1), stride: 1 };
}

/** A description that does not fit the pages, as in one file of a set, leaves each page a slice. */
export function hyperstackOf(description: string, pages: number, samplesPerPixel: number): Hyperstack {
  const order = orderIn(description, samplesPerPixel);
  const fits = Number.isInteger(order.channels) && pages % (order.channels * order.stride) === 0;
  const { channels, stride } = fits ? order : { channels: 1, stride: 1 };
  const firstPage = (slice: number): number => (slice % stride) + Math.floor(slice / stride) * stride * channels;
  return {
    slices: pages / channels,
    pagesOf: (slice) => Array.from({ length: channels }, (_, channel) => firstPage(slice) + channel * stride),
  };
}
