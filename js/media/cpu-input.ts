// A raster becomes a tensor's elements, a row at a time.
import type { Channel, Conversion, Depth } from './conversion.js';
import { toHalf } from './halves.js';
import { isReal, type Raster, type Samples } from './raster.js';
import { addScaled, resample } from './resample.js';

export function depthOf({ width, height, channels, maxValue }: Raster): Depth {
  if (!channels.length || channels.some((plane) => plane.length !== width * height))
    throw new RangeError(`each of a raster's channels must have ${width} x ${height} samples`);
  return { width, height, channels: channels.length, maxValue, isReal: isReal(channels[0] as Samples) };
}

/** Gives row `y` of a mix of the raster's channels, over the background. */
function mixedRows({ width, channels, alpha, maxValue }: Raster, mix: number[], background: number[]) {
  const rowOf = (plane: Samples, y: number): Samples => plane.subarray(y * width, (y + 1) * width);
  if (mix.includes(1) && !alpha) return (y: number) => rowOf(channels[mix.indexOf(1)] as Samples, y);
  const ground = mix.reduce((sum, weight, i) => sum + weight * (background[i] as number), 0);
  const row = new Float32Array(width);
  return (y: number): Samples => {
    row.fill(0);
    for (const [i, weight] of mix.entries()) if (weight) addScaled(row, rowOf(channels[i] as Samples, y), weight);
    for (let x = 0; alpha && x < width; x++)
      row[x] = ground + (((row[x] as number) - ground) * (alpha[y * width + x] as number)) / maxValue;
    return row;
  };
}

function convertChannel(raster: Raster, conversion: Conversion, index: number, elements: Float32Array): void {
  const { across, down, channels, clamps, fill, layout } = conversion;
  const { mix, window, gain, bias } = channels[index] as Channel;
  const [low, span, step] = [window[0], window[1] - window[0], layout === 'NHWC' ? channels.length : 1];
  const [least, most] = clamps ? [0, 1] : [-Infinity, Infinity];
  let at = layout === 'NHWC' ? index : (index * elements.length) / channels.length;
  let y = 0;
  for (const row of resample(mixedRows(raster, mix, conversion.background), across, down)) {
    const isBar = !down.counts[y++];
    for (let x = 0; x < row.length; x++, at += step) {
      const value = ((row[x] as number) - low) / span;
      elements[at] = (isBar || !across.counts[x] ? fill : Math.min(Math.max(value, least), most)) * gain + bias;
    }
  }
}

export function convertOnCpu(raster: Raster, conversion: Conversion): Float32Array | Uint16Array | Uint8Array {
  const elements = new Float32Array(conversion.dims.reduce((count, size) => count * size));
  for (const index of conversion.channels.keys()) convertChannel(raster, conversion, index, elements);
  if (conversion.type === 'uint8') return new Uint8Array(new Uint8ClampedArray(elements).buffer);
  return conversion.type === 'float16'
    ? new Uint16Array(elements.length).map((_, i) => toHalf(elements[i] as number))
    : elements;
}
