// Turns dispatches into a command buffer.
//
// WebGPU cannot submit one twice, and a call into it takes as long as a small kernel. So once a list has come twice
// running, it is recorded again while the GPU is busy with it, and the next run has only to submit.
import type { Stopwatch } from './stopwatch.js';

export interface Dispatch {
  pipeline: GPUComputePipeline;
  bindings: GPUBindGroup;
  /** Of its parameters, if it has any. */
  offset: number | undefined;
  x: number;
  y: number;
  /** If set, it starts a pass, which is timed under this name. */
  label: string | undefined;
}

const isSame = (a: Dispatch, b: Dispatch | undefined): boolean =>
  a.bindings === b?.bindings && a.pipeline === b.pipeline && a.offset === b.offset && a.x === b.x && a.y === b.y;

export class Recorder {
  private last: readonly Dispatch[] = [];
  private repeats = false;
  /** `last`, recorded ahead. */
  private ready: GPUCommandBuffer | undefined;

  constructor(private readonly device: GPUDevice) {}

  record(list: readonly Dispatch[], stopwatch: Stopwatch | undefined): GPUCommandBuffer {
    const { last, ready } = this;
    this.repeats = !stopwatch && list.length === last.length && list.every((next, i) => isSame(next, last[i]));
    this.last = list;
    this.ready = undefined;
    return (this.repeats && ready) || this.encode(list, stopwatch);
  }

  /** For the time after a submit. */
  recordAhead(): void {
    if (this.repeats) this.ready ??= this.encode(this.last);
  }

  /** After a failure, which the same commands would repeat outside any error scope. */
  forget(): void {
    this.last = [];
    this.repeats = false;
    this.ready = undefined;
  }

  private encode(list: readonly Dispatch[], stopwatch?: Stopwatch): GPUCommandBuffer {
    const encoder = this.device.createCommandEncoder();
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
    return encoder.finish();
  }
}
