// The settings of a classifier's page, from the flags and the model.
import type { Tensor } from '../index.js';
import type { Classifier } from '../site/manifest.js';
import { formatShape } from '../site/samples.js';
import { readLabels } from './labels.js';
import type { Sample } from './model.js';
import type { PictureFlags } from './preparation.js';
import { readAs } from './terminal.js';

export interface ClassifierFlags extends Pick<PictureFlags, 'mean' | 'std' | 'scale'> {
  softmax?: boolean;
  paper?: Classifier['paper'];
}

function layoutOf({ inputs, fixed }: Sample) {
  const [input] = inputs;
  if (!input || inputs.length > 1) throw new Error(`--labels needs a model with one input, not ${inputs.length}`);
  // The sample's sizes are only guesses, and a network gives poor answers at a size that it was not trained for.
  if (
    input.shape.some((size, axis) => axis > 0 && typeof size === 'string' && (fixed.get(input.name)?.[axis] ?? -1) < 0)
  )
    throw new Error(
      `--labels needs the picture's size, and "${input.name}" is ${formatShape(input.shape)}: use --shape`,
    );
  const isChannels = (size?: number): boolean => size === 1 || size === 3;
  const [batch, ...dims] = input.sample;
  const channelsLast = !isChannels(dims[0]);
  const [channels = 0, height = 0, width = 0] = channelsLast ? [dims[2], dims[0], dims[1]] : dims;
  if (batch !== 1 || dims.length !== 3 || !isChannels(channels) || !['float32', 'uint8'].includes(input.type)) {
    const wanted = 'a float32 or uint8 picture, [1,C,H,W] or [1,H,W,C] with 1 or 3 channels';
    throw new Error(
      `--labels needs an input that is ${wanted}; "${input.name}" is ${input.type} ${formatShape(input.sample)}`,
    );
  }
  return { channels, height, width, channelsLast, isBytes: input.type === 'uint8' };
}

function perChannel(flag: string, values: number[], channels: number): number[] {
  if (values.length === channels) return values;
  if (values.length === 1) return Array(channels).fill(values[0]);
  throw new Error(`${flag} has ${values.length} values, and the model's picture has ${channels} channel(s)`);
}

/** `scores` is the model's first output. */
export async function classifierFor(
  file: string,
  flags: ClassifierFlags,
  sample: Sample,
  scores: Tensor,
): Promise<Classifier> {
  const { channels, isBytes, ...layout } = layoutOf(sample);
  const labels = await readAs(file, (bytes) => readLabels(bytes, scores.size));
  if (!['float32', 'float64', 'uint8', 'int8'].includes(scores.type))
    throw new Error(`--labels needs scores as the model's first output, and that is ${scores.type}`);
  if (labels.length !== scores.size)
    throw new Error(`${file} has ${labels.length} labels, but the model gives ${scores.size} scores`);
  if (flags.std?.includes(0)) throw new Error('--std cannot be 0');

  return {
    labels,
    ...layout,
    mean: perChannel('--mean', flags.mean ?? [0], channels),
    std: perChannel('--std', flags.std ?? [1], channels),
    scale: flags.scale ?? (isBytes ? 1 : 1 / 255),
    softmax: flags.softmax ?? false,
    paper: flags.paper,
  };
}
