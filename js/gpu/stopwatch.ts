// Times compute passes by the GPU's own clock.
import type { Lap } from '../base/profile.js';
import type { Read } from './buffers.js';
import { USAGE } from './buffers.js';

/** A query set holds at most 4,096 times. */
const PASSES_A_SET = 2048;
const PASS_BYTES = 16;

/** For one list of commands. */
export class Stopwatch {
  private readonly sets: { queries: GPUQuerySet; labels: string[]; results?: GPUBuffer }[] = [];

  constructor(
    private readonly device: GPUDevice,
    private readonly laps: Lap[],
  ) {}

  /** The options for one more pass. */
  time(label: string): GPUComputePassDescriptor {
    let set = this.sets.at(-1);
    if (!set || set.labels.length === PASSES_A_SET) {
      set = { queries: this.device.createQuerySet({ type: 'timestamp', count: 2 * PASSES_A_SET }), labels: [] };
      this.sets.push(set);
    }
    const first = 2 * (set.labels.push(label) - 1);
    return {
      timestampWrites: { querySet: set.queries, beginningOfPassWriteIndex: first, endOfPassWriteIndex: first + 1 },
    };
  }

  /** Gives the commands that gather the times, and adds the reads that turn them into laps. */
  resolve(reads: Read[]): GPUCommandBuffer {
    const encoder = this.device.createCommandEncoder();
    for (const set of this.sets) {
      const bytes = PASS_BYTES * set.labels.length;
      set.results = this.device.createBuffer({ size: bytes, usage: USAGE.queryResolve | USAGE.copySource });
      encoder.resolveQuerySet(set.queries, 0, 2 * set.labels.length, set.results, 0);
      const take = (data: Uint8Array): void => {
        const times = new BigUint64Array(data.slice().buffer);
        for (const [i, label] of set.labels.entries()) {
          const [start = 0n, end = 0n] = times.subarray(2 * i);
          const clockWasReset = end < start;
          this.laps.push({ label, start, end: clockWasReset ? start : end });
        }
      };
      reads.push({ buffer: set.results, bytes, take });
    }
    return encoder.finish();
  }

  destroy(): void {
    for (const { queries, results } of this.sets) {
      queries.destroy();
      results?.destroy();
    }
  }
}
