// dunlin compile
import { BACKENDS, type BackendName } from '../base/backends.js';
import { quoted } from '../base/text.js';
import { InferenceSession, type Tensor } from '../index.js';
import type { ModelInfo } from '../site/manifest.js';
import { formatBytes } from '../site/samples.js';
import { elementsOf } from './adapt.js';
import { Compiler, filesAt, type WeightFormat } from './compiler.js';
import { claim, writeSite } from './folder.js';
import { placementRows, placementsFor } from './inspect.js';
import { type ModelFlags, openModel, portRows, portsOf, sampleFor } from './model.js';
import { addSite, hashedName } from './site.js';
import { chooseTask, describeTask, type TaskFlags, taskFor } from './task.js';
import { type Progress, report, table, withProgress } from './terminal.js';

interface Flags extends ModelFlags, TaskFlags {
  out: string;
  backend: BackendName[];
  weights: WeightFormat;
  name?: string;
  serviceWorker: boolean;
}

/** The least that a well-known host allows a file: Cloudflare Pages. */
const MAX_FILE_BYTES = 25 << 20;

/** The relative L2 error, and the largest in one element. Both are infinite where the shapes differ. */
function errorOf(actual: Tensor, expected: Tensor): { relative: number; largest: number } {
  if (String(actual.dims) !== String(expected.dims)) return { relative: Infinity, largest: Infinity };
  const [got, wanted] = [elementsOf(actual), elementsOf(expected)];
  let [errors, squares, largest] = [0, 0, 0];
  for (let i = 0; i < wanted.length; i++) {
    const [a, b] = [Number(got[i]), Number(wanted[i])];
    const error = Object.is(a, b) ? 0 : Math.abs(a - b);
    errors += error * error;
    squares += Number.isFinite(b) ? b * b : 0;
    largest = Math.max(largest, error);
  }
  return { relative: errors === 0 ? 0 : Math.sqrt(errors / squares), largest };
}

/** A site's page and its checks know only numbers. */
function checkPorts({ inputMetadata, outputMetadata }: InferenceSession): void {
  const other = [...inputMetadata, ...outputMetadata].find(({ isTensor, type }) => !isTensor || type === 'string');
  if (other)
    throw new Error(`${quoted(other.name)} is of the type ${other.type}, and a site takes and gives only numbers`);
}

async function build(place: string, flags: Flags, progress: Progress) {
  claim(flags.out);
  const { path, name, session: original } = await openModel(place, progress);
  checkPorts(original);
  progress('running the original', 0.1);
  const choice = await chooseTask(flags, path);
  const sample = await sampleFor(original, flags, choice.preparation);
  const expected = await sample.run(original);
  await original.release();

  const files = new Map<string, Uint8Array>();
  const keep = (stem: string, content: Uint8Array, extension: string): string => {
    const file = hashedName(stem, content, extension);
    files.set(file, content);
    return file;
  };
  const output = expected[original.outputNames[0] as string] as Tensor;
  const task = await taskFor(choice, flags, sample, output, (picture, type) => keep('sample', picture, type));

  progress('folding constants', 0.25);
  const compiler = await Compiler.open(filesAt(path));
  compiler.fix(sample.fixed);
  compiler.trace(sample.feeds);
  progress('writing the weights', 0.4);
  const shards = new Map<string, Uint8Array>();
  const graph = compiler.write(flags.weights, (stem, shard) => {
    const file = keep(stem, shard, '.bin');
    shards.set(file, shard);
    return file;
  });

  progress('running the compiled model', 0.6);
  const externalData = [...shards].map(([path, data]) => ({ path, data }));
  const session = await InferenceSession.create(graph, { externalData });
  const actual = await sample.run(session);
  await session.release();
  const backends = BACKENDS.filter((backend) => flags.backend.includes(backend));
  const written = await Compiler.open((file) => [shards.get(file) ?? graph]);
  written.trace(sample.feeds);
  const placement = placementsFor(written, backends, (doing, fraction) => progress(doing, 0.7 + 0.25 * fraction));

  progress('writing the site', 0.95);
  const info: ModelInfo = {
    name: flags.name ?? name,
    backends,
    inputs: portsOf(session.inputMetadata).map((port) => ({ ...port, sample: sample.feeds[port.name]?.dims ?? [] })),
    outputs: portsOf(session.outputMetadata),
    graph: { file: keep('model', graph, '.onnx'), bytes: graph.length },
    shards: [...shards].map(([file, { length }]) => ({ file, bytes: length })),
  };
  addSite(files, info, task, flags.serviceWorker);
  writeSite(flags.out, info, files);
  const errors = info.outputs.map(({ name }) => ({
    name,
    ...errorOf(actual[name] as Tensor, expected[name] as Tensor),
  }));
  const bytes = info.shards.reduce((sum, shard) => sum + shard.bytes, graph.length);
  const before = { bytes: compiler.bytes, nodes: compiler.nodes().length };
  return {
    ...info,
    ...(task.segmenter && { segmenter: task.segmenter }),
    weights: flags.weights,
    before,
    after: { bytes, nodes: written.nodes().length },
    errors,
    placement,
  };
}

export async function compile(place: string, flags: Flags): Promise<void> {
  const { placement, ...site } = await withProgress((progress) => build(place, flags, progress));
  if (site.graph.bytes > MAX_FILE_BYTES) {
    const cause = 'since its subgraphs, functions or sparse tensors hold weights';
    console.error(`dunlin: ${site.graph.file} has over 25 MiB, ${cause}. Some hosts refuse such a file.`);
  }
  const size = ({ bytes, nodes }: typeof site.before): string => `${formatBytes(bytes)} in ${nodes} nodes`;
  const errors = site.errors.map(({ name, relative, largest }) => [
    name,
    `${(100 * relative).toPrecision(2)}%`,
    largest.toPrecision(2),
  ]);
  report(flags.json, { out: flags.out, ...site, placement }, [
    table([...portRows('input', site.inputs), ...portRows('output', site.outputs)]),
    table(placementRows(placement)),
    table([[`error on ${flags.input ? 'the given' : 'made-up'} inputs`, 'relative', 'largest'], ...errors]),
    site.segmenter && describeTask(site.segmenter),
    `Wrote ${flags.out}. The model was ${size(site.before)}, and with ${flags.weights} weights is ${size(site.after)}.`,
  ]);
}
