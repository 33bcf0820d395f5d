// dunlin inspect
import type { Tensor } from 'onnxruntime-common';
import { BACKENDS, type BackendName, isGpu } from '../base/backends.js';
import { operatorsOf, type Placement } from '../base/profile.js';
import { printable } from '../base/text.js';
import type { Input } from '../site/manifest.js';
import { formatBytes, formatShape, madeUpTensor } from '../site/samples.js';
import { Compiler, filesAt, type MemoryUse } from './compiler.js';
import { type ModelFlags, openModel, portRows, portsOf, type Sample, sampleFor } from './model.js';
import { nearestAccepted } from './sizes.js';
import { type Progress, report, table, withProgress } from './terminal.js';

type Placements = Partial<Record<BackendName, Placement[]>>;

/** How often each text occurs, the commonest first. */
function tally(texts: readonly string[]): [string, number][] {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

export function placementsFor(compiler: Compiler, backends: readonly BackendName[], progress: Progress): Placements {
  const placements: Placements = {};
  for (const [index, backend] of backends.entries()) {
    progress(`planning for ${backend}`, index / backends.length);
    placements[backend] = (backend === 'js' && placements.wasm) || compiler.plan(backend).placements;
  }
  return placements;
}

export function placementRows(placements: Placements): string[][] {
  return Object.entries(placements).flatMap(([backend, kernels]) => {
    const onGpu = kernels.filter(({ device }) => device === 'gpu').length;
    const count = isGpu(backend) ? `${onGpu} of ${kernels.length} kernels on the GPU` : `${kernels.length} kernels`;
    const reasons = tally(kernels.flatMap(({ reason }) => reason ?? []));
    return [[backend, count], ...reasons.map(([reason, times]) => ['', `${times} on the CPU: ${reason}`])];
  });
}

type Flags = ModelFlags & { backend: BackendName[]; graph?: boolean };

/** A larger input is only a shape, so that any size can be asked about. */
const MOST_MADE_UP = 1 << 24;

function makeUp(input: Input): Tensor {
  const count = input.sample.reduce((product, size) => product * size, 1);
  return count > MOST_MADE_UP ? ({ type: input.type, dims: input.sample } as Tensor) : madeUpTensor(input);
}

/** Gives the error, if the inputs do not suit the model. What the file says is still worth showing then. */
function trace(compiler: Compiler, { feeds, blame }: Sample): Error | undefined {
  try {
    return void compiler.trace(feeds);
  } catch (cause) {
    return blame(cause);
  }
}

function planAll(compiler: Compiler, backends: readonly BackendName[], limit: number | undefined, progress: Progress) {
  const plans = backends.map((backend, index) => {
    progress(`planning for ${backend}`, index / backends.length);
    return { backend, ...compiler.plan(backend, limit) };
  });
  return {
    placement: Object.fromEntries(plans.map(({ backend, placements }) => [backend, placements])),
    memory: Object.fromEntries(plans.map(({ backend, memory }) => [backend, memory])),
  };
}

async function examine(place: string, flags: Flags, progress: Progress) {
  const { path, name, session } = await openModel(place, progress);
  const sample = await sampleFor(session, flags, {}, makeUp);
  await session.release();
  const compiler = await Compiler.open(filesAt(path));
  const failure = trace(compiler, sample);
  progress('trying other sizes', 0);
  const accepted = nearestAccepted(sample.inputs, (shapes) => compiler.accepts(shapes));
  const nodes = compiler.nodes();
  const backends = failure ? [] : BACKENDS.filter((backend) => flags.backend.includes(backend));
  return {
    name,
    bytes: compiler.bytes,
    inputs: sample.inputs,
    outputs: portsOf(session.outputMetadata),
    operators: Object.fromEntries(tally(nodes.map(({ operator }) => operator))),
    nodes,
    halo: compiler.halos(),
    accepted,
    ...planAll(compiler, backends, flags.memory, progress),
    failure,
  };
}

function memoryRow([backend, { peakBytes, tiled }]: [string, MemoryUse]): string[] {
  if (!tiled) return [backend, formatBytes(peakBytes)];
  const count = `${tiled.tiles} tiles${tiled.stages > 1 ? ` of ${tiled.stages} stages` : ''}`;
  const cost = `${tiled.work.toFixed(2)} times the arithmetic`;
  return [backend, `${formatBytes(peakBytes)} whole; ${formatBytes(tiled.peakBytes)} in ${count}, for ${cost}`];
}

const formatShapes = (shapes: Readonly<Record<string, readonly (number | null)[]>>): string =>
  printable(
    Object.entries(shapes)
      .map(([name, shape]) => `${name} ${formatShape(shape.map((size) => size ?? '-'))}`)
      .join(', '),
  );

export async function inspect(place: string, flags: Flags) {
  const { failure, ...found } = await withProgress((progress) => examine(place, flags, progress));
  const { name, bytes, inputs, outputs, operators, nodes, placement, memory, halo, accepted } = found;
  const hasHalo = Object.values(halo).flat().some(Boolean);
  const neighbours = Object.values(accepted).flatMap((shapes) => (shapes ? formatShapes(shapes) : []));
  const samples = inputs.map((input) => `${input.name} ${formatShape(input.sample)}`).join(', ');
  const kernelTables = Object.entries(placement).map(([backend, kernels]) =>
    table([
      [`${backend} kernel`, 'on', 'shape', 'operators', 'first node'],
      ...kernels.map((kernel) => [
        kernel.kind,
        kernel.device,
        kernel.shape,
        operatorsOf(kernel),
        kernel.nodes[0]?.name ?? '',
      ]),
    ]),
  );
  const nodeRows = nodes.map((node) => [node.name, node.operator, node.results.join(', ') || 'not reached']);
  report(flags.json, found, [
    `${printable(name)}: ${formatBytes(bytes)}, ${nodes.length} nodes`,
    table([...portRows('input', inputs), ...portRows('output', outputs)]),
    table([['operator', 'count'], ...Object.entries(operators)]),
    ...(flags.graph ? [table([['node', 'operator', 'results'], ...nodeRows]), ...kernelTables] : []),
    !failure && `Placement for ${printable(samples) || 'a run'}:\n${table(placementRows(placement))}`,
    !failure && `Peak working memory:\n${table(Object.entries(memory).map(memoryRow))}`,
    hasHalo && `Halo on each side of a tile: ${formatShapes(halo)}`,
    !failure && neighbours.length > 0 && `Nearest other sizes that the model accepts: ${neighbours.join('; ')}`,
  ]);
  if (failure && neighbours.length) failure.message += `. It accepts ${neighbours.join(' or ')}`;
  if (failure) throw failure;
}
