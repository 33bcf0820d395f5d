// The colours of classes and of depths.
import type { Colour } from './raster.js';

/** Okabe and Ito's set, which people with colour blindness tell apart. */
const FIRST_COLOURS: Colour[] = [
  [230, 159, 0],
  [86, 180, 233],
  [0, 158, 115],
  [240, 228, 66],
  [204, 121, 167],
  [0, 114, 178],
  [213, 94, 0],
];

/** Five stops of viridis, by Stéfan van der Walt and Nathaniel Smith (CC0). */
const RAMP: Colour[] = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];

const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

const colourOf = (part: (channel: number) => number): Colour => [
  Math.round(part(0)),
  Math.round(part(1)),
  Math.round(part(2)),
];

/** Hues a golden angle apart never repeat, and neighbours differ most. */
const laterColour = (index: number): Colour =>
  colourOf((channel) => 145 + 105 * Math.cos(index * GOLDEN_ANGLE + (2 * Math.PI * channel) / 3));

/** A colour for each of 256 classes. The first is the background's. */
export const CLASS_PALETTE: readonly Colour[] = Array.from({ length: 256 }, (_, index) =>
  index ? (FIRST_COLOURS[index - 1] ?? laterColour(index)) : [0, 0, 0],
);

/** The colour a share of the way along evenly spaced stops. */
export function alongRamp(share: number, stops: readonly Colour[] = RAMP): Colour {
  const place = share * (stops.length - 1);
  const [from, to] = [stops[Math.floor(place)], stops[Math.ceil(place)]] as [Colour, Colour];
  return colourOf(
    (channel) => (from[channel] as number) + (place % 1) * ((to[channel] as number) - (from[channel] as number)),
  );
}
