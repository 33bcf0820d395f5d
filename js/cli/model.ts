// Opens the model that a command names, and finds inputs for it.
import { stat } from 'node:fs/promises';
import { basename, extname, join, resolve } from 'node:path';
import { failure } from '../base/platform.js';
import { env, InferenceSession } from '../index.js';
import type { Input, Port } from '../site/manifest.js';
import { type Feeds, formatShape, madeUpTensor } from '../site/samples.js';
import { readManifest } from './folder.js';
import { openInputs, parseEntry } from './inputs.js';
import type { Preparation } from './preparation.js';
import { type Progress, plainly } from './terminal.js';

export interface ModelFlags {
  /** Each is "file" or "name=file". */
  input?: string[];
  dim?: Map<string, number>;
  shape?: Map<string, number[]>;
  threads?: number;
  /** In bytes. */
  memory?: number;
  json?: boolean;
}

export interface OpenModel {
  path: string;
  name: string;
  session: InferenceSession;
}

/** `place` is an .onnx file, or a compiled site. */
export async function locateModel(place: string): Promise<Omit<OpenModel, 'session'>> {
  const entry = await stat(place).catch((cause) => Promise.reject(failure(`cannot read ${place}`, plainly(cause))));
  const site = entry.isDirectory() ? readManifest(place) : undefined;
  return {
    path: resolve(site ? join(place, site.graph.file) : place),
    name: site?.name ?? basename(place, extname(place)),
  };
}

export async function openModel(
  place: string,
  progress: Progress,
  { backend = 'wasm', threads, memory }: ModelFlags & { backend?: string | undefined } = {},
): Promise<OpenModel> {
  const { path, name } = await locateModel(place);
  if (threads) env.wasm.numThreads = threads;
  const session = await InferenceSession.create(path, {
    executionProviders: [backend],
    memoryLimit: memory ?? Infinity,
    onProgress: ({ loaded, total }) => progress('reading the model', loaded / (total || loaded || 1)),
  });
  return { path, name, session };
}

export const portsOf = (ports: InferenceSession['inputMetadata']): Port[] =>
  ports.map(({ name, type, shape }) => ({ name, type, shape }));

export const portRows = (title: string, ports: readonly Port[]): string[][] =>
  ports.map(({ name, type, shape }) => [title, name, type, formatShape(shape)]);

function refuseUnknown(given: Iterable<string>, known: readonly string[], what: string): void {
  for (const name of given) {
    if (known.includes(name)) continue;
    throw new Error(
      `the model has no ${what} "${name}"; it has ${known.map((each) => `"${each}"`).join(', ') || 'none'}`,
    );
  }
}

/** The input's shape, with the sizes that the flags fix. */
export function fixedPort(port: Port, fixed: Sample['fixed']): Port {
  const shape = fixed.get(port.name)?.map((size, axis) => (size < 0 ? (port.shape[axis] ?? '') : size));
  return { ...port, shape: shape ?? port.shape };
}

/** The shapes that the flags fix, with -1 for a size that stays free. */
function fixedShapes(ports: readonly Port[], flags: ModelFlags): Sample['fixed'] {
  const byName = ports.filter(({ shape }) => shape.some((size) => flags.dim?.has(size as string)));
  const shapes = byName.map(
    ({ name, shape }) => [name, shape.map((size) => flags.dim?.get(size as string) ?? -1)] as const,
  );
  return new Map([...shapes, ...(flags.shape ?? [])]);
}

/** A picture's sides are rounded up to `multiple`. */
function guessSize(name: string, axis: number, multiple = 1): number {
  if (axis === 0 || /batch/i.test(name)) return 1;
  if (/channel/i.test(name)) return 3;
  return multiple * Math.ceil((/height|width/i.test(name) ? 224 : 32) / multiple);
}

export interface Sample {
  inputs: Input[];
  feeds: Feeds;
  /** The shapes that the flags fix, with -1 for a size that stays free. */
  fixed: Map<string, number[]>;
  /** Runs the model on the feeds. */
  run(session: InferenceSession): Promise<Feeds>;
  /** For an error that the feeds have caused. */
  blame(cause: unknown): Error;
}

/** The files given, and made-up values for the other inputs. Axes of one name get one size. */
export async function sampleFor(
  session: InferenceSession,
  flags: ModelFlags,
  preparation: Preparation = {},
  makeUp = madeUpTensor,
): Promise<Sample> {
  const ports = portsOf(session.inputMetadata);
  const dimNames = ports.flatMap(({ shape }) => shape.filter((size) => size && typeof size === 'string')) as string[];
  refuseUnknown(flags.dim?.keys() ?? [], [...new Set(dimNames)], 'free dimension');
  refuseUnknown(flags.shape?.keys() ?? [], session.inputNames, 'input');
  const fixed = fixedShapes(ports, flags);
  const entries = (flags.input ?? []).map((text) => parseEntry(text, session.inputNames));
  const files = await openInputs(
    entries,
    ports.map((port) => fixedPort(port, fixed)),
    preparation,
    () => {},
  );
  const { feeds } = await files.read(0);

  const sizes = new Map(flags.dim);
  const knownShape = (name: string): readonly number[] | undefined => flags.shape?.get(name) ?? feeds[name]?.dims;
  for (const { name, shape } of ports) {
    for (const [axis, size] of knownShape(name)?.entries() ?? []) {
      const dimName = shape[axis];
      if (dimName && typeof dimName === 'string' && !sizes.has(dimName)) sizes.set(dimName, size);
    }
  }
  const sizeOf = (size: number | string, axis: number): number => {
    if (typeof size === 'number') return size;
    if (size && !sizes.has(size)) sizes.set(size, guessSize(size, axis, preparation.multiple));
    return sizes.get(size) ?? guessSize(size, axis, preparation.multiple);
  };
  const inputs = ports.map((port) => ({ ...port, sample: knownShape(port.name) ?? port.shape.map(sizeOf) }));
  const madeUp = inputs.filter(({ name }) => !feeds[name]);
  for (const input of madeUp) feeds[input.name] = makeUp(input);

  const list = madeUp.map(({ name, sample }) => `${name} ${formatShape(sample)}`).join(', ');
  const advice = list && ` on made-up inputs (${list}), which --input, --dim and --shape change`;
  const blame = (cause: unknown): Error => failure(`the model does not run${advice}`, cause);
  const run = (on: InferenceSession): Promise<Feeds> => on.run(feeds).catch((cause) => Promise.reject(blame(cause)));
  return { inputs, feeds, fixed, run, blame };
}
