// Turns dispatches into command buffers.
//
// WebGPU cannot submit one twice, and a call into it takes as long as a small kernel. So once a list has come twice
// running, it is recorded again while the GPU is busy with it, and the next run has only to submit.
import type { Gpu } from './device.js';
import type { Receipts } from './receipts.js';
import type { Stopwatch } from './stopwatch.js';

/** A longer list goes in several submits, so that the GPU starts on one while the next is being recorded. */
const MOST_DISPATCHES = 100;

export interface Dispatch {
  pipeline: GPUComputePipeline;
  bindings: GPUBindGroup;
  /** Of its parameters, if it has any. */
  offset: number | undefined;
  x: number;
  y: number;
  /** If set, it starts a pass, which is timed under this name. */
  label: string | undefined;
  startsSubmit: boolean;
}

const isSame = (a: Dispatch, b: Dispatch | undefined): boolean =>
  a.bindings === b?.bindings &&
  a.pipeline === b.pipeline &&
  a.offset === b.offset &&
  a.x === b.x &&
  a.y === b.y &&
  a.startsSubmit === b.startsSubmit;

function cutIntoSubmits(list: readonly Dispatch[]): Dispatch[][] {
  const submits: Dispatch[][] = [];
  for (const dispatch of list) {
    if (dispatch.startsSubmit || (submits.at(-1)?.length ?? MOST_DISPATCHES) === MOST_DISPATCHES) submits.push([]);
    submits.at(-1)?.push(dispatch);
  }
  return submits;
}

export class Recorder {
  private last: readonly Dispatch[] = [];
  private repeats = false;
  /** How many command buffers came before `last` in its `perform`. */
  private firstReceipt = 0;
  /** `last`, recorded ahead for the same place in a `perform`. */
  private ready: { work: GPUCommandBuffer[]; receipts: Receipts } | undefined;

  constructor(private readonly gpu: Gpu) {}

  /** Submits all but the last command buffer, which it returns. */
  record(list: readonly Dispatch[], stopwatch: Stopwatch | undefined): GPUCommandBuffer[] {
    const { last, ready } = this;
    const { receipts, device } = this.gpu;
    const first = receipts.count;
    this.repeats = !stopwatch && list.length === last.length && list.every((next, i) => isSame(next, last[i]));
    const recorded = this.repeats && ready?.receipts === receipts && first === this.firstReceipt ? ready.work : [];
    Object.assign(this, { last: list, ready: undefined, firstReceipt: first });
    const submits = cutIntoSubmits(list);
    receipts.expect(submits.length);
    return submits.flatMap((dispatches, i) => {
      const work = [recorded[i] ?? this.encode(dispatches, first + i, stopwatch)];
      if (i === submits.length - 1) return work;
      device.queue.submit(work);
      return [];
    });
  }

  /** For the time after a submit. */
  recordAhead(): void {
    if (!this.repeats || this.ready) return;
    const work = cutIntoSubmits(this.last).map((dispatches, i) => this.encode(dispatches, this.firstReceipt + i));
    this.ready = { work, receipts: this.gpu.receipts };
  }

  /** After a failure, which the same commands would repeat outside any error scope. */
  forget(): void {
    this.last = [];
    this.repeats = false;
    this.ready = undefined;
  }

  private encode(list: readonly Dispatch[], receipt: number, stopwatch?: Stopwatch): GPUCommandBuffer {
    const encoder = this.gpu.device.createCommandEncoder();
    let pass: GPUComputePassEncoder | undefined;
    let current: GPUComputePipeline | undefined;
    for (const { pipeline, bindings, offset, x, y, label } of list) {
      if (!pass || (stopwatch && label)) {
        pass?.end();
        pass = encoder.beginComputePass(stopwatch?.time(label ?? '') ?? {});
        current = undefined;
      }
      if (pipeline !== current) pass.setPipeline(pipeline);
      current = pipeline;
      if (offset === undefined) pass.setBindGroup(0, bindings);
      else pass.setBindGroup(0, bindings, [offset]);
      pass.dispatchWorkgroups(x, y);
    }
    pass?.end();
    this.gpu.receipts.sign(encoder, receipt);
    return encoder.finish();
  }
}
