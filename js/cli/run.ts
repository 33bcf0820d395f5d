// dunlin run
import type { BackendName } from '../base/backends.js';
import { quoted } from '../base/text.js';
import type { InferenceSession, Tensor } from '../index.js';
import { formatShape } from '../site/samples.js';
import { elementsOf, type Note } from './adapt.js';
import { type Job, jobsFor, openInputs, parseEntry } from './inputs.js';
import { type ModelFlags, openModel, portsOf } from './model.js';
import { type Format, type Output, save } from './outputs.js';
import { join } from './pictures.js';
import {
  type PictureFlags,
  type Preparation,
  preparationFor,
  readSegmentation,
  refusePictureFlags,
} from './preparation.js';
import { maskOf } from './segmenter.js';
import { oneLine, type Progress, report, table, withProgress } from './terminal.js';

interface Flags extends ModelFlags, PictureFlags {
  backend: BackendName;
  out?: string;
  format?: Format;
}

interface Runner {
  session: InferenceSession;
  flags: Flags;
  preparation: Preparation;
  note: Note;
}

/** What is reported of an output. The tensor itself is not kept, since a folder may have thousands. */
interface Summary {
  /** The stem of a file in a folder. */
  input?: string;
  name: string;
  type: string;
  dims: readonly number[];
  file?: string;
  data?: (number | bigint | string)[];
}

const ELEMENTS_SHOWN = 10;
const NOTES_SHOWN = 5;

function preview({ data = [] }: Summary): string {
  const short = (value: number | bigint | string): unknown =>
    typeof value === 'string' ? quoted(value) : Number.isInteger(Number(value)) ? value : +Number(value).toPrecision(5);
  return [...data.slice(0, ELEMENTS_SHOWN).map(short), ...(data.length > ELEMENTS_SHOWN ? ['...'] : [])].join(' ');
}

/** A sequence of maps, as from ZipMap, becomes a row of values for each. Other such values have no file to go in. */
function asTensor(value: unknown, name: string, note: Note): Tensor {
  if ((value as Tensor | null)?.dims) return value as Tensor;
  const maps = value as Map<unknown, number>[] | null;
  if (!(maps?.[0] instanceof Map)) throw new Error(`output ${quoted(name)} is not a tensor, so it cannot be shown`);
  note(`the columns of ${quoted(name)} are for ${quoted([...maps[0].keys()].map(String))}`);
  const data = Float32Array.from(maps.flatMap((map) => [...map.values()]));
  return { type: 'float32', dims: [maps.length, maps[0].size], data } as unknown as Tensor;
}

/** The results of a stack's slices are joined along the batch. */
async function compute(
  { session, flags, preparation, note }: Runner,
  job: Job,
  progress: (fraction: number) => void,
): Promise<Output[]> {
  const inputs = await openInputs(job.entries, portsOf(session.inputMetadata), preparation, note);
  const isMask = flags.task === 'segment';
  // An object lists names such as "462" first, whatever the model's order.
  const names = session.outputNames.slice(0, isMask ? 1 : undefined);
  const parts = names.map((): Tensor[] => []);
  for (let run = 0; run < inputs.runs; run++) {
    progress(run / inputs.runs);
    const { feeds, mapping } = await inputs.read(run);
    if (!mapping) refusePictureFlags(flags);
    const results = await session.run(feeds, names, {
      onProgress: ({ done, total }) => progress((run + done / total) / inputs.runs),
    });
    for (const [i, name] of names.entries()) {
      const result = asTensor(results[name], name, note);
      parts[i]?.push(isMask ? maskOf(result, mapping, preparation) : result);
    }
  }
  const whole = (slices: Tensor[]): Tensor =>
    slices.length > 1 ? join(slices, 0, slices[0]?.dims[0] !== 1) : (slices[0] as Tensor);
  return names.map((name, i) => ({ name: isMask ? 'mask' : name, tensor: whole(parts[i] as Tensor[]), isMask }));
}

async function runJob(runner: Runner, job: Job, progress: (fraction: number) => void): Promise<Summary[]> {
  const { out, json, format } = runner.flags;
  const outputs = await compute(runner, job, progress);
  const [{ isMask, tensor }] = outputs as [Output];
  const usualFormat = !isMask ? 'npy' : tensor.dims[0] === 1 ? 'png' : 'tiff';
  const paths = out === undefined ? [] : await save(outputs, out, job.stem, format ?? usualFormat, runner.note);
  return outputs.map(({ name, tensor }, i) => {
    const data = () => Array.prototype.slice.call(elementsOf(tensor), 0, json ? undefined : ELEMENTS_SHOWN + 1);
    return {
      input: job.stem,
      name,
      type: tensor.type,
      dims: tensor.dims,
      ...(paths[i] ? { file: paths[i] } : { data: data() }),
    };
  });
}

/** One bad file in a folder does not stop the others. */
async function runJobs(runner: Runner, jobs: Job[], progress: Progress) {
  const [outputs, failures]: [Summary[], { input: string; error: string }[]] = [[], []];
  for (const [index, job] of jobs.entries()) {
    const doing = job.stem === undefined ? 'running the model' : `${index + 1} of ${jobs.length}: ${job.stem}`;
    try {
      outputs.push(...(await runJob(runner, job, (fraction) => progress(doing, (index + fraction) / jobs.length))));
    } catch (error) {
      if (job.stem === undefined) throw error;
      failures.push({ input: job.stem, error: (error as Error).message });
    }
  }
  return { outputs, failures };
}

export async function run(place: string, given: string[], flags: Flags): Promise<void> {
  const notes = new Set<string>();
  const { outputs, failures } = await withProgress(async (progress) => {
    const { session, path } = await openModel(place, progress, flags);
    const preparation = preparationFor(flags, await readSegmentation(path));
    const jobs = await jobsFor(given.map((text) => parseEntry(text, session.inputNames)));
    const runner = { session, flags, preparation, note: (text: string) => void notes.add(text) };
    return runJobs(runner, jobs, progress).finally(() => session.release());
  });
  const rows = outputs.map((each) => [
    ...(each.input === undefined ? [] : [each.input]),
    each.name,
    each.type,
    formatShape(each.dims),
    each.file ?? preview(each),
  ]);
  const shown = [...notes].slice(0, NOTES_SHOWN).map(oneLine).join('\n');
  report(flags.json, { outputs, notes: [...notes], failures }, [shown, table(rows)]);
  for (const { input, error } of failures) console.error(`dunlin: ${oneLine(`${input}: ${error}`)}`);
  if (failures.length) process.exitCode = 1;
}
