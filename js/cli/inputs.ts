// Reads a model's inputs from the files and folders that a command names.
import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { extname, join, parse } from 'node:path';
import { unzipSync } from 'fflate';
import { failure } from '../base/platform.js';
import type { Tensor } from '../index.js';
import { type Mapping, openImage } from '../media/index.js';
import type { Port } from '../site/manifest.js';
import type { Feeds } from '../site/samples.js';
import { adapt, type Note } from './adapt.js';
import { readTensorProto } from './compiler.js';
import { isNpy, readNpy } from './npy.js';
import { type InputFile, pictureInput } from './pictures.js';
import type { Preparation } from './preparation.js';
import { readAs } from './terminal.js';

export interface Entry {
  /** The input that it is for, if the user said. */
  name: string | undefined;
  path: string;
}

/** The files of one run. Those from folders have a stem, by which their results are named. */
export interface Job {
  stem?: string;
  entries: Entry[];
}

export interface Inputs {
  /** More than one for the slices of a stack. */
  runs: number;
  read(run: number): Promise<{ feeds: Feeds; mapping?: Mapping }>;
}

const PICTURE_EXTENSIONS = ['.png', '.jpg', '.jpeg', '.tif', '.tiff'];
const EXTENSIONS = ['.npy', '.npz', '.pb', ...PICTURE_EXTENSIONS];

/** "name=file" or "file". A file's own name may have an equals sign, as "well=A1.npy" has. */
export function parseEntry(text: string, inputNames: readonly string[]): Entry {
  const name = inputNames.find((each) => text.startsWith(`${each}=`));
  const named = { name, path: text.slice((name?.length ?? 0) + 1) };
  if (name !== undefined && (existsSync(named.path) || !existsSync(text))) return named;
  const [, stranger, rest = ''] = /^([^=]+)=(.+)/.exec(text) ?? [];
  if (existsSync(text) || !existsSync(rest)) return { name: undefined, path: text };
  throw new Error(`the model has no input "${stranger}"; it has ${inputNames.map((each) => `"${each}"`).join(', ')}`);
}

/** In the order that a person would put them in, with 2 before 10. */
async function filesIn(folder: string): Promise<string[]> {
  const isData = (name: string): boolean => !name.startsWith('.') && EXTENSIONS.includes(extname(name).toLowerCase());
  const names = (await readdir(folder)).filter(isData).sort(new Intl.Collator('en', { numeric: true }).compare);
  if (!names.length) throw new Error(`${folder} has no file that ends in ${EXTENSIONS.join(', ')}`);
  return names;
}

/** Files that differ only in their extensions, or in letter case, keep the extensions in their stems. */
function byStem(names: readonly string[]): Map<string, string> {
  const stems = names.map((name) => parse(name).name);
  const areDistinct = new Set(stems.map((stem) => stem.toLowerCase())).size === names.length;
  return new Map(names.map((name, i) => [areDistinct ? (stems[i] as string) : name, name]));
}

/** A job for each file of a folder. Several folders are paired by the files' stems, and a plain file serves every job. */
export async function jobsFor(entries: Entry[]): Promise<Job[]> {
  const folders = new Map<Entry, Map<string, string>>();
  for (const entry of entries)
    if ((await stat(entry.path).catch(() => undefined))?.isDirectory())
      folders.set(entry, byStem(await filesIn(entry.path)));
  const stems = new Set([...folders.values()].flatMap((files) => [...files.keys()]));
  const fileFor = (entry: Entry, stem: string): Entry => {
    const file = folders.get(entry)?.get(stem);
    if (folders.has(entry) && !file) throw new Error(`${entry.path} has no file named ${stem}, as another folder has`);
    return { name: entry.name, path: join(entry.path, file ?? '') };
  };
  return stems.size
    ? [...stems].map((stem) => ({ stem, entries: entries.map((entry) => fileFor(entry, stem)) }))
    : [{ entries }];
}

/** What a file holds, once it is known which input that is for. */
interface Content extends Entry {
  open(port: Port): InputFile;
}

/** NumPy calls the arrays that were saved without names arr_0, arr_1 and so on. */
function arraysIn(archive: Buffer, { name }: Entry, inputNames: readonly string[]): [string | undefined, Tensor][] {
  const members = new Map(
    Object.entries(unzipSync(archive)).map(([file, bytes]) => [file.replace(/\.npy$/, ''), bytes]),
  );
  const keys = [...members.keys()];
  const read = (key: string): Tensor => readNpy(Buffer.from(members.get(key) as Uint8Array));
  const matching = keys.filter((key) => (name === undefined ? inputNames.includes(key) : key === name));
  if (matching.length) return matching.map((key) => [key, read(key)]);
  const areInOrder = name === undefined && keys.every((key, i) => key === `arr_${i}`);
  if (keys.length === 1 || (keys.length && areInOrder)) return keys.map((key) => [name, read(key)]);
  throw new Error(`none of its arrays (${keys.join(', ')}) is named as an input is (${name ?? inputNames.join(', ')})`);
}

async function contentsOf(
  file: Buffer,
  entry: Entry,
  ports: readonly Port[],
  preparation: Preparation,
  note: Note,
): Promise<Content[]> {
  const ofArray = (name: string | undefined, tensor: Tensor): Content => ({
    ...entry,
    name,
    open: (port) => ({ runs: 1, read: async () => ({ tensor: adapt(tensor, port, note) }) }),
  });
  const extension = extname(entry.path).toLowerCase();
  if (isNpy(file)) return [ofArray(entry.name, readNpy(file))];
  if (extension === '.pb') return [ofArray(entry.name, await readTensorProto(file))];
  if (extension === '.npz')
    return arraysIn(
      file,
      entry,
      ports.map(({ name }) => name),
    ).map((array) => ofArray(...array));
  if (!PICTURE_EXTENSIONS.includes(extension)) throw new Error('it is not a .npy, .npz, .pb, PNG, JPEG or TIFF file');
  const image = await openImage(file);
  return [{ ...entry, open: (port) => pictureInput(image, port, preparation, note) }];
}

/** Contents with no name go to the other inputs, in order. */
function assign(contents: Content[], ports: readonly Port[]): Map<Port, Content> {
  const others = ports.filter((port) => !contents.some(({ name }) => name === port.name));
  const assigned = new Map<Port, Content>();
  for (const content of contents) {
    const port = content.name === undefined ? others.shift() : ports.find(({ name }) => name === content.name);
    if (!port)
      throw new Error(
        `${content.path} is one file too many: the inputs are ${ports.map(({ name }) => name).join(', ')}`,
      );
    if (assigned.has(port)) throw new Error(`input "${port.name}" is given twice`);
    assigned.set(port, content);
  }
  return assigned;
}

export async function openInputs(
  entries: Entry[],
  ports: readonly Port[],
  preparation: Preparation,
  note: Note,
): Promise<Inputs> {
  const contents: Content[] = [];
  for (const entry of entries)
    contents.push(...(await readAs(entry.path, (file) => contentsOf(file, entry, ports, preparation, note))));
  const files = [...assign(contents, ports)].map(([port, { path, open }]) => ({
    name: port.name,
    path,
    ...open(port),
  }));
  const runs = Math.max(1, ...files.map((file) => file.runs));
  const short = files.find((file) => file.runs > 1 && file.runs < runs);
  if (short) throw new Error(`${short.path} has ${short.runs} slices, and another stack has ${runs}`);
  const read = async (run: number) => {
    // With no prototype, an input may be called "constructor" or "__proto__".
    const [feeds, mappings]: [Feeds, Mapping[]] = [Object.create(null), []];
    for (const { name, path, runs, read } of files) {
      const { tensor, mapping } = await read(run % runs).catch((cause) =>
        Promise.reject(failure(`cannot use ${path}`, cause)),
      );
      feeds[name] = tensor;
      if (mapping) mappings.push(mapping);
    }
    return { feeds, mapping: mappings[0] };
  };
  return { runs, read };
}
