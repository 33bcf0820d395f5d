// What a site's page does with its model, from the flags and from what the model says of itself.
import { extname } from 'node:path';
import type { Tensor } from '../index.js';
import type { Segmenter, Task } from '../site/manifest.js';
import { type ClassifierFlags, classifierFor } from './classifier.js';
import type { Sample } from './model.js';
import { type PictureFlags, type Preparation, preparationFor, readSegmentation } from './preparation.js';
import { segmenterFor } from './segmenter.js';
import { readAs, table } from './terminal.js';

export interface TaskFlags extends PictureFlags, ClassifierFlags {
  labels?: string;
  sample?: string;
  memory?: number;
}

export interface Choice {
  kind: TaskFlags['task'];
  preparation: Preparation;
}

/** Adds a file to the site, and gives its name. */
type Keep = (picture: Uint8Array, extension: string) => string;

/** What a phone can spare, beside the picture and its scores. */
const USUAL_MEMORY_LIMIT = 256e6;

const SAMPLE_EXTENSIONS = ['.avif', '.bmp', '.gif', '.jpeg', '.jpg', '.png', '.svg', '.tif', '.tiff', '.webp'];

/** The flags that only some pages have a use for, and what asks for such a page. */
const USES = [
  { flags: ['mean', 'std', 'scale', 'sample'], kinds: ['classify', 'segment'], needs: '--labels or --task segment' },
  { flags: ['softmax', 'paper'], kinds: ['classify'], needs: '--labels, for a classifier' },
  {
    flags: ['channels', 'window', 'percentiles', 'multiple', 'threshold', 'fit', 'memory'],
    kinds: ['segment'],
    needs: '--task segment',
  },
];

function refuseStrayFlags(given: TaskFlags, kind = ''): void {
  for (const { flags, kinds, needs } of USES) {
    const stray = flags.find((flag) => given[flag as keyof TaskFlags] !== undefined);
    if (stray && !kinds.includes(kind)) throw new Error(`--${stray} needs ${needs}`);
  }
}

/** A model that says how it segments needs no --task. */
export async function chooseTask(flags: TaskFlags, modelPath: string): Promise<Choice> {
  const stated = flags.task === 'classify' ? undefined : await readSegmentation(modelPath);
  const kind = flags.task ?? (stated ? 'segment' : flags.labels === undefined ? undefined : 'classify');
  refuseStrayFlags(flags, kind);
  return {
    kind,
    preparation: preparationFor({ ...flags, task: kind, ...(kind === 'classify' && { fit: 'crop' }) }, stated),
  };
}

async function keepSample(path: string | undefined, keep: Keep): Promise<string | undefined> {
  if (path === undefined) return undefined;
  const extension = extname(path).toLowerCase();
  if (!SAMPLE_EXTENSIONS.includes(extension))
    throw new Error(`--sample needs a picture that the page reads: ${SAMPLE_EXTENSIONS.join(', ')}`);
  return readAs(path, (picture) => keep(picture, extension));
}

/** `output` is the model's first, for the sample. */
export async function taskFor(
  { kind, preparation }: Choice,
  flags: TaskFlags,
  sample: Sample,
  output: Tensor,
  keep: Keep,
): Promise<Task> {
  if (!kind) return {};
  const picture = { sample: await keepSample(flags.sample, keep) };
  if (kind === 'segment') {
    const segmenter = await segmenterFor(flags.labels, preparation, sample, output);
    // A model of a fixed size needs the same for every picture, and may be one that cannot be tiled.
    const memoryLimit = flags.memory ?? (segmenter.width && segmenter.height ? undefined : USUAL_MEMORY_LIMIT);
    return { segmenter: { ...segmenter, memoryLimit, ...picture } };
  }
  if (flags.labels === undefined) throw new Error('--task classify needs --labels');
  return { classifier: { ...(await classifierFor(flags.labels, flags, sample, output)), ...picture } };
}

/** What the page will do, since much of it may have been inferred. */
export function describeTask({
  width,
  height,
  multiple,
  channels,
  window,
  percentiles,
  threshold,
  classes,
}: Segmenter): string {
  const size =
    width || height
      ? `resized to ${width ?? '?'} x ${height ?? '?'}`
      : `at its own size, padded to a multiple of ${multiple ?? 1}`;
  const contrast = window
    ? JSON.stringify(window)
    : percentiles
      ? `percentiles ${percentiles.join(' to ')}`
      : "the file's whole range";
  return table([
    ['picture', size],
    ['channels', String(channels)],
    ['window', contrast],
    ['mask', threshold === undefined ? 'the best class' : `scores above ${threshold}`],
    ['classes', classes.join(', ') || 'by number'],
  ]);
}
