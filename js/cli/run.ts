// dunlin run
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { BackendName } from '../base/backends.js';
import type { Tensor } from '../index.js';
import { formatShape } from '../site/samples.js';
import { writeTensorProto } from './compiler.js';
import { elementsOf, type ModelFlags, openModel, readInputs } from './model.js';
import { writeNpy } from './npy.js';
import { report, table, withProgress } from './terminal.js';

interface Flags extends ModelFlags {
  backend: BackendName;
  out?: string;
  format: 'npy' | 'pb';
}

const ELEMENTS_SHOWN = 10;

/** Gives each output's path. A name keeps only what every file system takes, and some ignore case. */
async function save(outputs: [string, Tensor][], folder: string, format: Flags['format']): Promise<string[]> {
  const taken = new Set<string>();
  const files = new Map<string, Uint8Array>();
  for (const [name, tensor] of outputs) {
    let stem = name.replace(/[^\p{L}\p{N}_.-]|^\./gu, '_').slice(-60);
    while (taken.has(stem.toLowerCase())) stem += '_';
    taken.add(stem.toLowerCase());
    files.set(
      join(folder, `${stem}.${format}`),
      format === 'npy' ? writeNpy(tensor) : await writeTensorProto(name, tensor),
    );
  }
  await mkdir(folder, { recursive: true });
  for (const [path, content] of files) await writeFile(path, content);
  return [...files.keys()];
}

function preview(elements: ArrayLike<number | bigint>): string {
  const length = Math.min(elements.length, ELEMENTS_SHOWN);
  const short = (value?: number | bigint): unknown =>
    Number.isInteger(Number(value)) ? value : +Number(value).toPrecision(5);
  return [...Array.from({ length }, (_, i) => short(elements[i])), ...(elements.length > length ? ['...'] : [])].join(
    ' ',
  );
}

export async function run(place: string, inputs: string[], flags: Flags): Promise<void> {
  const results = await withProgress(async (progress) => {
    const { session } = await openModel(place, progress, flags.backend, flags.threads);
    const feeds = await readInputs(session, inputs);
    progress('running the model', 1);
    const byName = await session.run(feeds).finally(() => session.release());
    // An object lists names such as "462" first, whatever the model's order.
    return session.outputNames.map((name): [string, Tensor] => [name, byName[name] as Tensor]);
  });
  const paths = flags.out === undefined ? [] : await save(results, flags.out, flags.format);
  const found = results.map(([name, tensor], i) => ({ name, tensor, file: paths[i] }));
  const outputs = found.map(({ name, tensor, file }) => ({
    name,
    type: tensor.type,
    dims: tensor.dims,
    ...(file ? { file } : flags.json && { data: Array.from(elementsOf(tensor)) }),
  }));
  const rows = found.map(({ name, tensor, file }) => [
    name,
    tensor.type,
    formatShape(tensor.dims),
    file ?? preview(elementsOf(tensor)),
  ]);
  report(flags.json, { outputs }, [table(rows)]);
}
