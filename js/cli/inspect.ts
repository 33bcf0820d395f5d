// dunlin inspect
import { BACKENDS, type BackendName, isGpu } from '../base/backends.js';
import { operatorsOf, type Placement } from '../base/profile.js';
import { printable } from '../base/text.js';
import { formatBytes, formatShape } from '../site/samples.js';
import { Compiler, filesAt } from './compiler.js';
import { type ModelFlags, openModel, portRows, portsOf, sampleFor } from './model.js';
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
    placements[backend] = (backend === 'js' && placements.wasm) || compiler.placement(backend);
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

async function examine(place: string, flags: ModelFlags & { backend: BackendName[] }, progress: Progress) {
  const { path, name, session } = await openModel(place, progress);
  const sample = await sampleFor(session, flags);
  progress('running the model', 0);
  // What the file says is still worth showing when the inputs do not suit it.
  const failure = await sample.run(session).then(
    () => undefined,
    (error: Error) => error,
  );
  await session.release();
  const compiler = await Compiler.open(filesAt(path));
  if (!failure) compiler.trace(sample.feeds);
  const backends = failure ? [] : BACKENDS.filter((backend) => flags.backend.includes(backend));
  const nodes = compiler.nodes();
  return {
    name,
    bytes: compiler.bytes,
    inputs: sample.inputs,
    outputs: portsOf(session.outputMetadata),
    operators: Object.fromEntries(tally(nodes.map(({ operator }) => operator))),
    nodes,
    placement: placementsFor(compiler, backends, progress),
    failure,
  };
}

export async function inspect(place: string, flags: ModelFlags & { backend: BackendName[]; graph?: boolean }) {
  const { failure, ...found } = await withProgress((progress) => examine(place, flags, progress));
  const { name, bytes, inputs, outputs, operators, nodes, placement } = found;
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
  ]);
  if (failure) throw failure;
}
