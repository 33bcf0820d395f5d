// Finds a contrast window from a picture's own samples.
import { type Channels, mixesFor, type Window } from './conversion.js';
import type { Samples } from './raster.js';
import { type Picture, toRaster } from './sources.js';

/** A larger picture is sampled evenly. The number is prime, so that the samples do not line up in columns. */
const MOST_SAMPLES = 262_139;

/**
 * For each of the tensor's channels, the window between two percentiles of its samples. `toTensor` takes the result as
 * its `window`.
 */
export function autoWindow(picture: Picture, channels: Channels = 'rgb', percentiles: Window = [0.1, 99.9]): Window[] {
  const raster = toRaster(picture);
  const pixels = raster.width * raster.height;
  const count = Math.min(pixels, MOST_SAMPLES);
  return mixesFor(channels, raster.channels.length).map((mix) => {
    const mixedAt = (pixel: number): number =>
      mix.reduce(
        (sum, weight, i) => (weight ? sum + weight * ((raster.channels[i] as Samples)[pixel] as number) : sum),
        0,
      );
    const sorted = new Float64Array(count)
      .map((_, i) => mixedAt(Math.floor((i * pixels) / count)))
      .filter(Number.isFinite)
      .sort();
    const [low = 0, high = 0] = percentiles.map((percent) => sorted[Math.round((percent / 100) * (sorted.length - 1))]);
    return [low, high > low ? high : low + 1];
  });
}
