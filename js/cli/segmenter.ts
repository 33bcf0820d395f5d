// Segmentation in the commands: the settings of a site's page, and the masks of `run`.
import type { Tensor } from '../index.js';
import { type LabelOptions, type Mapping, toLabels } from '../media/index.js';
import type { Input, Segmenter } from '../site/manifest.js';
import { formatShape } from '../site/samples.js';
import { elementsOf } from './adapt.js';
import { readLabels } from './labels.js';
import { fixedPort, type Sample } from './model.js';
import {
  countChannels,
  looksLikeChannels,
  optionsFor,
  type Preparation,
  pictureFormOf,
  usualChannels,
} from './preparation.js';
import { readAs } from './terminal.js';

interface Size {
  width: number;
  height: number;
}

interface Scores {
  layout: 'NCHW' | 'NHWC';
  classes: number;
  /** For one channel of reals. */
  threshold: number | undefined;
}

/** An output that is a little smaller than the input has lost its border, and is not a smaller copy of it. */
function checkCovers(output: Size, input: Size): void {
  const isCropped = (side: keyof Size): boolean =>
    output[side] < input[side] && output[side] > Math.ceil(input[side] / 2) + 1;
  if (!isCropped('width') && !isCropped('height')) return;
  const sizes = `${output.width} x ${output.height} for a picture of ${input.width} x ${input.height}`;
  throw new Error(`the model's mask is ${sizes}, so it crops the border: pad its convolutions, or its input`);
}

/** Values that all lie from 0 to 1 are taken for probabilities, and others for logits. */
function scoresOf(output: Tensor, input: Size, given: number | undefined): Scores {
  const { dims, type } = output;
  if (
    dims.length < 2 ||
    dims.length > 4 ||
    (dims.length === 4 && dims[0] !== 1) ||
    dims.slice(-3).filter((size) => size > 1).length < 2
  )
    throw new Error(
      `--task segment needs a first output of [1,classes,H,W], [1,H,W,classes] or [1,H,W], not ${formatShape(dims)}`,
    );
  const [a, b, c] = [1, ...dims].slice(-3) as [number, number, number];
  const misfit = (height: number, width: number): number =>
    Math.abs(Math.log(height / input.height / (width / input.width)));
  const isLast =
    misfit(a, b) < misfit(b, c) || (misfit(a, b) === misfit(b, c) && looksLikeChannels(c) && !looksLikeChannels(a));
  const [channels, height, width] = isLast ? [c, a, b] : [a, b, c];
  checkCovers({ width, height }, input);
  const layout = isLast ? 'NHWC' : 'NCHW';
  if (channels > 1 || !type.startsWith('float'))
    return { layout, classes: channels > 1 ? channels : 0, threshold: undefined };
  const areProbabilities = (elementsOf(output) as Float32Array).every((value) => value >= 0 && value <= 1);
  return { layout, classes: 2, threshold: given ?? (areProbabilities ? 0.5 : 0) };
}

/** The class of each of the source's pixels, as [1,1,H,W]. */
export function maskOf(output: Tensor, mapping: Mapping | undefined, { threshold }: Preparation): Tensor {
  if (!mapping) throw new Error('--task segment needs a picture as an input');
  const options: LabelOptions = { ...scoresOf(output, mapping.tensor, threshold), mapping };
  const { width, height, channels, maxValue } = toLabels(output, options);
  return {
    type: maxValue > 255 ? 'uint16' : 'uint8',
    dims: [1, 1, height, width],
    data: channels[0],
  } as unknown as Tensor;
}

function pictureInputOf(sample: Sample): Input {
  const [input, ...others] = sample.inputs;
  if (!input || others.length)
    throw new Error(`--task segment needs a model with one input, not ${sample.inputs.length}`);
  if (input.sample.length === 4 && input.sample[0] === 1 && ['float32', 'float16', 'uint8'].includes(input.type))
    return input;
  const wanted = 'a float32, float16 or uint8 picture, [1,C,H,W] or [1,H,W,C]';
  throw new Error(
    `--task segment needs an input that is ${wanted}; "${input.name}" is ${input.type} ${formatShape(input.sample)}`,
  );
}

/** One name will do for the class that a single channel finds. An output of class numbers has any count. */
function classesFor(names: readonly string[] | undefined, count: number, source: string): string[] {
  if (!names)
    return count === 2
      ? ['background', 'foreground']
      : Array.from({ length: count }, (_, i) => (i ? `class ${i}` : 'background'));
  if (names.length === 1 && count === 2) return ['background', ...names];
  if (names.length === count || !count) return [...names];
  throw new Error(`${source} has ${names.length} names, but the model has ${count} classes, with the background`);
}

/** `output` is the model's first, for the sample. */
export async function segmenterFor(
  labels: string | undefined,
  preparation: Preparation,
  sample: Sample,
  output: Tensor,
): Promise<Segmenter> {
  const input = pictureInputOf(sample);
  const form = pictureFormOf(fixedPort(input, sample.fixed));
  const [a, b, c] = input.sample.slice(1) as [number, number, number];
  const [count, height, width] = form.layout === 'NCHW' ? [a, b, c] : [c, a, b];
  const channels = preparation.channels ?? usualChannels(count, count);
  const options = { ...optionsFor(form, preparation), channels, type: input.type as 'float32' };
  const prepared = countChannels(options);
  if (prepared !== count) throw new Error(`the channels chosen are ${prepared}, and the model takes ${count}`);
  const { layout, classes, threshold } = scoresOf(output, { width, height }, preparation.threshold);
  const names = labels === undefined ? preparation.classes : await readAs(labels, (file) => readLabels(file, classes));
  return {
    ...options,
    outputLayout: layout,
    threshold,
    classes: classesFor(names, classes, labels ?? "the model's metadata"),
  };
}
