// From a picture to a classifier's input, and from its output to names.
import type { Classifier } from './manifest.js';

const LUMA = [0.299, 0.587, 0.114] as const;

export async function decode(file: Blob): Promise<HTMLImageElement> {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  try {
    await image.decode();
    return image;
  } catch {
    throw new Error('it is not a picture that this browser can read');
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

/** Fills the canvas with the largest part of the picture's centre that has its shape. */
export function cropCentre(image: HTMLImageElement, canvas: HTMLCanvasElement): Uint8ClampedArray {
  const { width, height } = canvas;
  const context = canvas.getContext('2d', { willReadFrequently: true }) as CanvasRenderingContext2D;
  Object.assign(context, { fillStyle: '#fff', imageSmoothingQuality: 'high' }).fillRect(0, 0, width, height);
  const zoom = Math.max(width / image.width, height / image.height);
  const [wide, high] = [zoom * image.width, zoom * image.height];
  context.drawImage(image, (width - wide) / 2, (height - high) / 2, wide, high);
  return context.getImageData(0, 0, width, height).data;
}

export function toElements(rgba: Uint8ClampedArray, { mean, std, scale, channelsLast }: Classifier): Float32Array {
  const [channels, pixels] = [mean.length, rgba.length / 4];
  const elements = new Float32Array(channels * pixels);
  const sample = (pixel: number, channel: number): number => rgba[4 * pixel + channel] as number;
  const grey = (pixel: number): number => LUMA.reduce((sum, share, i) => sum + share * sample(pixel, i), 0);
  for (let channel = 0; channel < channels; channel++) {
    for (let pixel = 0; pixel < pixels; pixel++) {
      const value = scale * (channels === 1 ? grey(pixel) : sample(pixel, channel));
      const at = channelsLast ? pixel * channels + channel : channel * pixels + pixel;
      elements[at] = (value - (mean[channel] as number)) / (std[channel] as number);
    }
  }
  return elements;
}

export interface Guess {
  label: string;
  score: number;
  /** From 0 to 1: how long its bar is. */
  share: number;
}

/** The best first. Scores that are not probabilities get bars that span their range. */
export function rank(output: readonly number[], { labels, softmax }: Classifier): [Guess[], isProbability: boolean] {
  const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
  const highest = output.reduce((a, b) => Math.max(a, b));
  const lowest = output.reduce((a, b) => Math.min(a, b));
  const weights = output.map((logit) => Math.exp(logit - highest));
  const total = sum(weights);
  const scores = softmax ? weights.map((weight) => weight / total) : output;
  const isProbability = softmax || (lowest >= 0 && highest <= 1);
  const guesses = scores.map((score, index) => ({
    label: labels[index] as string,
    score,
    share: isProbability ? score : (score - lowest) / (highest - lowest || 1),
  }));
  return [guesses.sort((a, b) => b.score - a.score), isProbability];
}
