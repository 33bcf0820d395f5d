// Opens the model that a command names, and finds inputs for it.
import { stat } from 'node:fs/promises';
import { basename, extname, join, resolve } from 'node:path';
import { failure } from '../base/platform.js';
import { env, InferenceSession, type Tensor } from '../index.js';
import type { Input, Port } from '../site/manifest.js';
import { type Feeds, formatShape, madeUpTensor } from '../site/samples.js';
import { readTensorProto } from './compiler.js';
import { readManifest } from './folder.js';
import { isNpy, readNpy } from './npy.js';
import { type Progress, plainly, readAs } from './terminal.js';

export interface ModelFlags {
  /** Each is "file" or "name=file". */
  input?: string[];
  dim?: Map<string, number>;
  shape?: Map<string, number[]>;
  threads?: number;
  json?: boolean;
}

export interface OpenModel {
  path: string;
  name: string;
  session: InferenceSession;
}

/** `place` is an .onnx file, or a compiled site. */
export async function openModel(
  place: string,
  progress: Progress,
  backend = 'wasm',
  threads?: number,
): Promise<OpenModel> {
  const entry = await stat(place).catch((cause) => Promise.reject(failure(`cannot read ${place}`, plainly(cause))));
  const site = entry.isDirectory() ? readManifest(place) : undefined;
  const path = resolve(site ? join(place, site.graph.file) : place);
  if (threads) env.wasm.numThreads = threads;
  const session = await InferenceSession.create(path, {
    executionProviders: [backend],
    onProgress: ({ loaded, total }) => progress('reading the model', loaded / (total || loaded || 1)),
  });
  return { path, name: site?.name ?? basename(place, extname(place)), session };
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

/** Files with no name go to the other inputs, in order. */
export async function readInputs({ inputNames }: InferenceSession, given: readonly string[] = []): Promise<Feeds> {
  const nameIn = (entry: string): string | undefined =>
    inputNames.find((name) => entry.startsWith(`${name}=`)) ?? /^([^=/\\]+)=/.exec(entry)?.[1];
  const unnamed = inputNames.filter((name) => !given.some((entry) => nameIn(entry) === name));
  // With no prototype, an input may be called "constructor" or "__proto__".
  const feeds: Feeds = Object.create(null);
  for (const entry of given) {
    const named = nameIn(entry);
    const name = named ?? unnamed.shift();
    if (name === undefined) throw new Error(`${entry} is one file too many: the inputs are ${inputNames.join(', ')}`);
    if (feeds[name]) throw new Error(`input "${name}" is given twice`);
    const path = named ? entry.slice(named.length + 1) : entry;
    const parse = (file: Buffer): Tensor | Promise<Tensor> => {
      if (isNpy(file)) return readNpy(file);
      if (extname(path).toLowerCase() === '.pb') return readTensorProto(file);
      throw new Error('it is neither a .npy file nor a .pb file');
    };
    feeds[name] = await readAs(path, parse);
  }
  return feeds;
}

function guessSize(name: string, axis: number): number {
  if (axis === 0 || /batch/i.test(name)) return 1;
  if (/channel/i.test(name)) return 3;
  return /height|width/i.test(name) ? 224 : 32;
}

export interface Sample {
  inputs: Input[];
  feeds: Feeds;
  /** The shapes that the flags fix, with -1 for a size that stays free. */
  fixed: Map<string, number[]>;
  /** Runs the model on the feeds. */
  run(session: InferenceSession): Promise<Feeds>;
}

/** The files given, and made-up values for the other inputs. Axes of one name get one size. */
export async function sampleFor(session: InferenceSession, flags: ModelFlags): Promise<Sample> {
  const ports = portsOf(session.inputMetadata);
  const dimNames = ports.flatMap(({ shape }) => shape.filter((size) => size && typeof size === 'string')) as string[];
  refuseUnknown(flags.dim?.keys() ?? [], [...new Set(dimNames)], 'free dimension');
  refuseUnknown(flags.shape?.keys() ?? [], session.inputNames, 'input');
  const feeds = await readInputs(session, flags.input);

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
    if (size && !sizes.has(size)) sizes.set(size, guessSize(size, axis));
    return sizes.get(size) ?? guessSize(size, axis);
  };
  const inputs = ports.map((port) => ({ ...port, sample: knownShape(port.name) ?? port.shape.map(sizeOf) }));
  const madeUp = inputs.filter(({ name }) => !feeds[name]);
  for (const input of madeUp) feeds[input.name] = madeUpTensor(input);

  const byName = ports.filter(({ shape }) => shape.some((size) => flags.dim?.has(size as string)));
  const fixed = new Map(
    byName.map(({ name, shape }) => [name, shape.map((size) => flags.dim?.get(size as string) ?? -1)]),
  );
  for (const [name, shape] of flags.shape ?? []) fixed.set(name, shape);

  const list = madeUp.map(({ name, sample }) => `${name} ${formatShape(sample)}`).join(', ');
  const advice = list && ` on made-up inputs (${list}), which --input, --dim and --shape change`;
  const run = (on: InferenceSession): Promise<Feeds> =>
    on.run(feeds).catch((cause) => Promise.reject(failure(`the model does not run${advice}`, cause)));
  return { inputs, feeds, fixed, run };
}

const fromHalf = (bits: number): number => {
  const [sign, exponent, fraction] = [bits & 0x8000 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? Number.NaN : sign * Infinity;
  return sign * (exponent ? 2 ** (exponent - 15) * (1 + fraction) : 2 ** -14 * fraction);
};

/** The elements as numbers. Types narrower than float16 give their bits. */
export function elementsOf({ type, data }: Tensor): ArrayLike<number | bigint> {
  return type === 'float16' && data instanceof Uint16Array ? Float32Array.from(data, fromHalf) : (data as Float32Array);
}
