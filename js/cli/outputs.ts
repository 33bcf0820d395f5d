// Writes a run's outputs as files.
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { failure } from '../base/platform.js';
import type { Tensor } from '../index.js';
import type { Note } from './adapt.js';
import { writeTensorProto } from './compiler.js';
import { writeNpy } from './npy.js';
import { writePng, writeTiff } from './pictures.js';

export const FORMATS = ['npy', 'pb', 'png', 'tiff'] as const;
export type Format = (typeof FORMATS)[number];

export interface Output {
  name: string;
  tensor: Tensor;
  isMask: boolean;
}

function encode({ name, tensor, isMask }: Output, format: Format, note: Note): Uint8Array | Promise<Uint8Array> {
  if (format === 'png') return writePng(tensor, name, isMask, note);
  if (format === 'tiff') return writeTiff(tensor);
  return format === 'npy' ? writeNpy(tensor) : writeTensorProto(name, tensor);
}

/** A name keeps only what every file system takes, and some ignore case. */
function fileNames(outputs: readonly Output[]): string[] {
  const taken = new Set<string>();
  return outputs.map(({ name }) => {
    let stem = name.replace(/[^\p{L}\p{N}_.-]|^\./gu, '_').slice(-60);
    while (taken.has(stem.toLowerCase())) stem += '_';
    taken.add(stem.toLowerCase());
    return stem;
  });
}

/** Gives each output's path. With a stem, each output has a folder, so no result lands on an input. */
export async function save(
  outputs: readonly Output[],
  folder: string,
  stem: string | undefined,
  format: Format,
  note: Note,
): Promise<string[]> {
  const paths = fileNames(outputs).map((name) => `${join(folder, name, stem ?? '')}.${format}`);
  const contents: Uint8Array[] = [];
  for (const output of outputs) {
    try {
      contents.push(await encode(output, format, note));
    } catch (cause) {
      throw failure(`output "${output.name}"`, cause);
    }
  }
  for (const [i, path] of paths.entries()) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, contents[i] as Uint8Array);
  }
  return paths;
}
