// Measures a WebGPU device. Each of the core's options has a probe, which runs without it and then with it. The option
// is kept if the two answers agree and, where it is only for speed, if it is the quicker.
import { Tensor } from 'onnxruntime-common';
import type { Gpu } from '../gpu/device.js';
import {
  guessTuning,
  HALVES,
  LARGE_TILES,
  PACKED_DOTS,
  SUBGROUP_MATRICES,
  SUBGROUPS,
  TILED_ATTENTION,
  type Tuning,
  WINOGRAD,
} from '../gpu/tuning.js';
import type { Handler } from '../host/handler.js';
import type { Host } from '../host/host.js';
import { type ProbeNode, type ProbeType, TYPE_CODES, withSession, writeModel } from './probe-model.js';

/** Of the products, whose rows are in proportion to the GPU. */
const DEPTH = 512;
/** The busy threads of an H100, over the billions of multiply-adds that it does in a second. */
const THREADS_A_GIGAMAC = 4;
const [FEWEST_THREADS, MOST_THREADS] = [1 << 10, 1 << 16];
/** Browsers round the GPU's clock by this much, so an option must save more. */
const CLOCK_STEP_MS = 0.1;
const ROUNDS = 3;
/** A prime, so that the answers are compared in every row and column. */
const SAMPLE_STRIDE = 13;

interface Probe {
  option: number;
  nodes: ProbeNode[];
  inputs: Record<string, [ProbeType, ...dims: number[]]>;
  /** In the relative L2 norm. */
  tolerance: number;
  /** It saves memory or barriers, which the probe's time would not show. */
  isUntimed?: boolean;
}

const chain = (operator: string, weights: string, attributes?: Record<string, number>): ProbeNode[] => [
  [operator, `x${weights}`, 'a', attributes],
  [operator, `a${weights}`, 'b', attributes],
  [operator, `b${weights}`, 'c', attributes],
  ['Cast', 'c', 'y', { to: TYPE_CODES.float32 }],
];
const CHAIN_LENGTH = 3;

function probesFor(rows: number): Probe[] {
  const products = (type: ProbeType): Pick<Probe, 'nodes' | 'inputs'> => ({
    nodes: chain('MatMul', 'w'),
    inputs: { x: [type, rows, DEPTH], w: [type, DEPTH, DEPTH] },
  });
  const images = Math.ceil(rows / 1024);
  return [
    { option: LARGE_TILES, ...products('float32'), tolerance: 1e-5 },
    {
      option: TILED_ATTENTION,
      nodes: [['Attention', 'xxx', 'y']],
      inputs: { x: ['float32', 1, 2 * images, 1024, 64] },
      tolerance: 1e-4,
    },
    {
      option: WINOGRAD,
      nodes: [['Conv', 'xw', 'y']],
      inputs: { x: ['float32', images, 256, 50, 50], w: ['float32', 256, 256, 3, 3] },
      tolerance: 1e-4,
    },
    {
      option: SUBGROUPS,
      nodes: [['Softmax', 'x', 'y']],
      inputs: { x: ['float32', 5, 1000] },
      tolerance: 1e-5,
      isUntimed: true,
    },
    {
      option: PACKED_DOTS,
      nodes: chain('MatMulNBits', 'qs', { K: DEPTH, N: DEPTH, block_size: 32, accuracy_level: 4 }),
      inputs: { x: ['float32', rows, DEPTH], q: ['uint8', DEPTH, DEPTH / 32, 16], s: ['float32', DEPTH, DEPTH / 32] },
      tolerance: 2e-2,
    },
    { option: HALVES, ...products('float16'), tolerance: 2e-3, isUntimed: true },
    { option: SUBGROUP_MATRICES, ...products('float16'), tolerance: 2e-3 },
  ];
}

/** The reals lie within an eighth of zero. A short stretch repeats, at an odd length. */
function noise(type: ProbeType, dims: number[]): Tensor {
  const count = dims.reduce((a, b) => a * b);
  const data = new { float32: Float32Array, float16: Uint16Array, uint8: Uint8Array }[type](count);
  let filled = Math.min(count, 4099);
  for (let i = 0, state = count; i < filled; i++) {
    state = (state * 48271) % 0x7fffffff;
    data[i] = type === 'float32' ? state / 2 ** 33 - 0.125 : (state & 0x87ff) | 0x2800;
  }
  for (; filled < count; filled *= 2) data.copyWithin(filled, 0, filled);
  return new Tensor(type as 'uint8', data as Uint8Array, dims);
}

function agree(given: Float32Array, plain: Float32Array, tolerance: number): boolean {
  let [error, size] = [0, 0];
  for (let i = 0; i < plain.length; i += SAMPLE_STRIDE) {
    error += ((given[i] as number) - (plain[i] as number)) ** 2;
    size += (plain[i] as number) ** 2;
  }
  return error < size * tolerance ** 2;
}

/** Runs a probe with the `plain` tuning, and with its option added. The two take turns, as the GPU's clock wanders. */
function compare(host: Host, gpu: Gpu, { option, nodes, inputs, tolerance }: Probe, plain: Tuning, isTimed: boolean) {
  const feeds = Object.fromEntries(Object.entries(inputs).map(([name, [type, ...dims]]) => [name, noise(type, dims)]));
  const model = writeModel(nodes, feeds);
  const answerOf = async (session: Handler) => (await session.run(feeds)).y?.data as Float32Array;
  // A GPU's clock may stand still or be reset, and such a round tells nothing.
  const timeOf = async (session: Handler) => (await session.timeGpu(feeds)) || Infinity;
  return withSession(host, gpu, model, { tuning: plain }, (without) =>
    withSession(host, gpu, model, { tuning: [plain[0] | option, plain[1]] }, async (session) => {
      const expected = await answerOf(without);
      const given = await answerOf(session).catch(() => undefined);
      const result = { agrees: !!given && agree(given, expected, tolerance), plainMs: Infinity, ms: Infinity };
      for (let round = 0; round < ROUNDS && isTimed && result.agrees; round++) {
        result.plainMs = Math.min(result.plainMs, await timeOf(without));
        result.ms = Math.min(result.ms, await timeOf(session));
      }
      return result;
    }),
  );
}

/** Gives the tuning, or undefined if even a plain variant failed. A software renderer is only checked. */
export async function calibrate(host: Host, gpu: Gpu): Promise<Tuning | undefined> {
  const isSoftware = gpu.device.adapterInfo?.isFallbackAdapter;
  const canTime = gpu.canTime && !isSoftware;
  let [options, busyThreads] = guessTuning(gpu.device);
  const rows = Math.max(busyThreads / 8, 130);

  async function tryOption(probe: Probe): Promise<void> {
    const { option, isUntimed } = probe;
    const isTimed = canTime && !isUntimed;
    options &= ~option;
    const { agrees, plainMs, ms } = await compare(host, gpu, probe, [options, busyThreads], isTimed);
    if (agrees && (isUntimed || isSoftware || ms + CLOCK_STEP_MS < plainMs)) options |= option;
    if (option !== LARGE_TILES || Math.min(plainMs, ms) === Infinity) return;
    const gigamacs = (CHAIN_LENGTH * rows * DEPTH ** 2) / 1e6 / Math.min(plainMs, ms);
    const threads = 4 ** Math.round(Math.log2(THREADS_A_GIGAMAC * gigamacs) / 2);
    busyThreads = Math.min(Math.max(threads, FEWEST_THREADS), MOST_THREADS);
  }

  try {
    for (const probe of probesFor(rows)) {
      const isOffered = gpu.offeredOptions & probe.option;
      if (isOffered && (canTime || probe.option >= SUBGROUPS)) await tryOption(probe);
    }
    return gpu.lost ? undefined : [options, busyThreads];
  } catch {
    return undefined;
  } finally {
    gpu.destroyFree();
  }
}
