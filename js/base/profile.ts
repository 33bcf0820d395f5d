// Where kernels run, and how long they take.
import { env } from './env.js';

/** As in src/plan/describe.h. */
const [NEXT_FIELD, NEXT_RECORD] = ['\x1f', '\x1e'];
/** Later kernels are left out, so that a forgotten profiler cannot take all memory. */
const MAX_EVENTS = 1_000_000;
const NODES_SHOWN = 3;

export interface Kernel {
  device: 'cpu' | 'gpu';
  /**
   * "matmul", "conv", "pool", "attention", "linear attention", "experts", "correlate", "map", "row", "scan", "sort",
   * "scatter" or "host".
   */
  kind: string;
  /** The sizes that it works over, as "[1,128,384]". */
  shape: string;
  /** The model's nodes that were fused into it. */
  nodes: { name: string; operator: string }[];
}

export interface Placement extends Kernel {
  /** Why a session on a GPU runs it on the CPU. */
  reason?: string;
}

export interface Profile {
  /** The slowest first. The time is that of all the calls. */
  kernels: (Kernel & { calls: number; milliseconds: number })[];
  /** The same as text. */
  table: string;
  /** As JSON, this opens in Perfetto and in Chrome's performance panel. */
  trace: { traceEvents: object[] };
}

/** A time on a GPU's clock, in nanoseconds. The label is the core's description of a kernel. */
export interface Lap {
  label: string;
  start: bigint;
  end: bigint;
}

interface Event {
  device: Kernel['device'];
  label: string;
  start: number;
  milliseconds: number;
}

function toKernel(device: string, [kind = '', shape = '', ...rest]: string[]): Kernel {
  const nodes = rest.flatMap((name, i) => (i % 2 ? [] : [{ name, operator: rest[i + 1] as string }]));
  return { device: device as Kernel['device'], kind, shape, nodes };
}

export function toRecords(text: string): string[][] {
  return text
    .split(NEXT_RECORD)
    .slice(0, -1)
    .map((record) => record.split(NEXT_FIELD));
}

export function toPlacements(text: string): Placement[] {
  return toRecords(text).map(([device = '', reason, ...fields]) => ({
    ...toKernel(device, fields),
    ...(reason && { reason }),
  }));
}

const ascii = (text: string): string => text.replace(/[^ -~]/g, '?');
export const operatorsOf = ({ nodes }: Kernel): string => [...new Set(nodes.map(({ operator }) => operator))].join('+');

function toTable(kernels: Profile['kernels']): string {
  const total = kernels.reduce((sum, { milliseconds }) => sum + milliseconds, 0);
  const rows = kernels.map((kernel) => {
    const { milliseconds, calls, device, kind, shape, nodes } = kernel;
    const names = nodes
      .slice(0, NODES_SHOWN)
      .map(({ name }) => name)
      .filter(Boolean);
    const share = `${((100 * milliseconds) / (total || 1)).toFixed(1)}%`;
    const from = [operatorsOf(kernel), ...names, ...(nodes.length > NODES_SHOWN ? ['...'] : [])].join(' ');
    return [milliseconds.toFixed(3), share, String(calls), device, kind, shape, ascii(from)];
  });
  rows.unshift(['ms', 'share', 'calls', 'on', 'kernel', 'shape', 'nodes']);
  const widths = (rows[0] as string[]).map((_, i) =>
    rows.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0),
  );
  const pad = (cell: string, i: number): string =>
    i < 3 ? cell.padStart(widths[i] ?? 0) : cell.padEnd(widths[i] ?? 0);
  return rows.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}

/** @internal */
export class Profiler {
  private readonly events: Event[] = [];
  private open: Event | undefined;

  /** Hears from the core: a kernel's description as it starts, and an empty text as it ends. */
  readonly hear = (label: string, now = performance.now()): void => {
    if (this.open) this.add({ ...this.open, milliseconds: now - this.open.start });
    this.open = label ? { device: 'cpu', label, start: now, milliseconds: 0 } : undefined;
  };

  /** The GPU has a clock of its own, so its last kernel is taken to have ended now. */
  addLaps(laps: readonly Lap[]): void {
    const [now, last] = [performance.now(), laps.at(-1)?.end ?? 0n];
    for (const { label, start, end } of laps) {
      if (!label) continue;
      this.add({
        device: 'gpu',
        label,
        start: now - Number(last - start) / 1e6,
        milliseconds: Number(end - start) / 1e6,
      });
    }
  }

  finish(): Profile {
    const totals = new Map<string, Profile['kernels'][number]>();
    const traceEvents = this.events.map(({ device, label, start, milliseconds }) => {
      const kernel = totals.get(device + label) ?? {
        ...toKernel(device, label.split(NEXT_FIELD)),
        calls: 0,
        milliseconds: 0,
      };
      totals.set(device + label, kernel);
      kernel.calls++;
      kernel.milliseconds += milliseconds;
      const { kind, shape, nodes } = kernel;
      const place = { ph: 'X', pid: 1, tid: device === 'cpu' ? 1 : 2, ts: 1e3 * start, dur: 1e3 * milliseconds };
      return { name: operatorsOf(kernel) || kind, cat: device, ...place, args: { kind, shape, nodes } };
    });
    const kernels = [...totals.values()].sort((a, b) => b.milliseconds - a.milliseconds);
    return { kernels, table: toTable(kernels), trace: { traceEvents } };
  }

  private add(event: Event): void {
    if (this.events.length < MAX_EVENTS) this.events.push(event);
  }
}

/** Whether `env.webgpu` asks for each GPU kernel's time. Callers replace the object, so it is read at each run. */
export function reportsLaps(): boolean {
  return env.webgpu.profiling?.mode === 'default' || env.webgpu.profilingMode === 'default';
}

/** @internal In onnxruntime-web's forms. */
export function reportLaps(laps: readonly Lap[]): void {
  const origin = laps[0]?.start ?? 0n;
  laps.forEach(({ label, start, end }, kernelId) => {
    if (!label) return;
    const kernel = toKernel('gpu', label.split(NEXT_FIELD));
    const names = {
      kernelId,
      kernelType: operatorsOf(kernel),
      kernelName: kernel.nodes[0]?.name ?? '',
      programName: kernel.kind,
    };
    const times = { startTime: Number(start - origin), endTime: Number(end - origin) };
    const ondata = env.webgpu.profiling?.ondata;
    if (ondata) ondata({ version: 1, inputsMetadata: [], outputsMetadata: [], ...names, ...times });
    else console.log(ascii(`[profiling] kernel "${Object.values(names).join('|')}" execution time: ${end - start} ns`));
  });
}
