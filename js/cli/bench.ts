// dunlin bench
import { writeFile } from 'node:fs/promises';
import type { BackendName } from '../base/backends.js';
import { env, type InferenceSession, type Profile } from '../index.js';
import { type Feeds, formatShape, formatTime, median } from '../site/samples.js';
import { type ModelFlags, openModel, sampleFor } from './model.js';
import { type Progress, report, table, withProgress } from './terminal.js';

interface Flags extends ModelFlags {
  backend: BackendName;
  runs: number;
  trace?: string;
}

/** The engine's machine code is optimised during the first few runs. */
const WARM_UP_RUNS = 3;
const PROFILE_LINES_SHOWN = 16;

async function timed<T>(action: () => Promise<T>): Promise<[T, number]> {
  const start = performance.now();
  return [await action(), performance.now() - start];
}

async function profileOf(session: InferenceSession, feeds: Feeds): Promise<Profile> {
  session.startProfiling();
  await session.run(feeds);
  // endProfiling logs its table, and the report has a place of its own for it.
  const { log } = console;
  console.log = () => {};
  const profile = session.endProfiling();
  console.log = log;
  return profile;
}

async function measure(place: string, flags: Flags, progress: Progress) {
  const [{ session }, load] = await timed(() => openModel(place, progress, flags));
  const sample = await sampleFor(session, flags);
  progress('warming up', 0);
  const [, first] = await timed(() => sample.run(session));
  for (let i = 0; i < WARM_UP_RUNS; i++) await session.run(sample.feeds);
  const times: number[] = [];
  while (times.length < flags.runs) {
    progress('timing', times.length / flags.runs);
    times.push((await timed(() => session.run(sample.feeds)))[1]);
  }
  const profile = await profileOf(session, sample.feeds);
  await session.release();
  const milliseconds = { load, first, median: median(times), fastest: times.reduce((a, b) => Math.min(a, b)) };
  return { inputs: sample.inputs, milliseconds, times, profile };
}

export async function bench(place: string, flags: Flags): Promise<void> {
  const { profile, ...found } = await withProgress((progress) => measure(place, flags, progress));
  if (flags.trace) await writeFile(flags.trace, JSON.stringify(profile.trace));
  const threads = flags.backend === 'js' ? 1 : env.wasm.numThreads;
  const lines = profile.table.split('\n');
  const rest = lines.length - PROFILE_LINES_SHOWN;
  report(flags.json, { backend: flags.backend, threads, ...found, kernels: profile.kernels }, [
    table([
      ['back end', `${flags.backend}, ${threads} thread(s)`],
      ...found.inputs.map(({ name, sample }) => ['input', `${name} ${formatShape(sample)}`]),
      ...Object.entries(found.milliseconds).map(([name, time]) => [name, formatTime(time)]),
    ]),
    [...lines.slice(0, PROFILE_LINES_SHOWN), ...(rest > 0 ? [`and ${rest} more, which --json lists`] : [])].join('\n'),
  ]);
}
