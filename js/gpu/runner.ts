// Runs one session on a GPU. transfers.ts and webgl/runner.ts carry its tensors there and back.
import type { Tensor } from 'onnxruntime-common';
import { warn } from '../base/env.js';
import { nextTask } from '../base/platform.js';
import { PAUSED, PENDING, type Pointer, type Status } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { type AnswerCall, type BeforeEach, type Serve, SLICE_MS } from '../wasm/slices.js';
import type { Read } from './buffers.js';
import type { CommandPlayer } from './commands.js';
import type { Gpu } from './device.js';
import { WeightStore } from './weights.js';

/** What a WebGL context has in common with a WebGPU device. */
export type AnyGpu = Readonly<Pick<Gpu, 'limits' | 'renderer' | 'bytes' | 'canTime' | 'lost' | 'removeSession'>>;

export const webGpuOf = (gpu: AnyGpu | undefined): Gpu | undefined =>
  gpu && 'device' in gpu ? (gpu as Gpu) : undefined;

export const isOnGpu = (tensor: Tensor | null | undefined): tensor is Tensor => tensor?.location === 'gpu-buffer';

/** One of a run's outputs: its `dn_tensor`, and the caller's to fill, if any. */
export interface Wanted {
  name: string;
  tensor: Pointer;
  target?: Tensor | null | undefined;
}

/** An output's `read` goes with the commands, and its `finish` comes after them. */
export interface Prepared {
  read?: () => Read[];
  finish(): Tensor;
}

export abstract class GpuRunner<Device extends AnyGpu = AnyGpu> {
  abstract readonly player: CommandPlayer;
  /** The session's own, if it has one. */
  logLevel: number | undefined;
  answerCall: AnswerCall | undefined;
  protected readonly core: Pointer;
  /** Settles when the lists that were left in flight have been played. Undefined after that. */
  inFlight: Promise<unknown> | undefined;
  private tuning: string;
  private readonly warned = new Set<string | undefined>();

  /** If it `keepsOutputs` on the GPU, caches among them can grow in place. */
  constructor(
    protected readonly runtime: Runtime,
    private readonly session: Pointer,
    readonly gpu: Device,
    readonly keepsOutputs = false,
  ) {
    const { c, result, error } = runtime;
    const [webgl, webgpu] = webGpuOf(gpu) ? [0, c.dn_wasm_webgpu()] : [c.dn_wasm_webgl(), 0];
    this.core = runtime.take(c.dn_wasm_use_gpu(session, ...gpu.limits, webgl, webgpu, result, error));
    this.tuning = `${gpu.limits.slice(2, 4)}`;
  }

  get canTime(): boolean {
    return this.gpu.canTime;
  }

  /** Between runs. By default it takes the device's tuning, if that is known. A change makes new plans. */
  tune(tuning = webGpuOf(this.gpu)?.tuner.known): void {
    if (!tuning || `${tuning}` === this.tuning) return;
    this.tuning = `${tuning}`;
    this.runtime.c.dn_wasm_tune(this.session, this.core, ...tuning);
  }

  /** Before the first run. Without it, and on WebGL, the session uploads the weights for itself. */
  shareWeights(model: Pointer): void {
    const gpu = webGpuOf(this.gpu);
    if (!gpu) return;
    this.player.weights = WeightStore.of(this.runtime, model, gpu);
    this.runtime.c.dn_wasm_share_in_store(this.core, this.player.weights.id);
  }

  /** After the core's session has been released. */
  dispose(): void {
    this.player.forgetAll();
    this.player.weights?.release();
    this.gpu.removeSession();
  }

  /** A `dn_tensor` for one that is on a GPU. */
  abstract borrow(tensor: Tensor): Pointer;

  /**
   * Ends a call that has borrowed feeds: those that it has not yet submitted its last use of are copied. The call is
   * to fill `targets`, and must fail if the result does.
   */
  snapshotFeeds(_targets?: Iterable<Tensor | null>, _call?: Promise<unknown>): Promise<void> | undefined {
    return undefined;
  }

  /** The feeds that have been borrowed need no snapshot. */
  forgetFeeds(): void {}

  /** Takes the run as far as the core's outputs. Their elements are on the GPU, or will be once it has played. */
  compute(
    inputs: Pointer,
    outputs: Pointer,
    request: Pointer,
    beforeEach: BeforeEach,
    serve?: Serve,
  ): Promise<void> | undefined {
    const { runtime, session } = this;
    const advance = (feeds: Pointer, isInLoop: boolean): Status => {
      beforeEach(isInLoop);
      return runtime.c.dn_wasm_advance(session, feeds, outputs, request, runtime.error);
    };
    return this.drive(
      () => advance(inputs, false),
      (isInLoop) => advance(0, isInLoop),
      serve,
    );
  }

  /**
   * Calls into the session, and resumes for as long as that is paused, or is pending on commands to play. It gives no
   * promise if there is nothing to wait for, so that the caller can submit the run at once.
   */
  drive(start: () => Status, resume: (isInLoop: boolean) => Status, serve?: Serve): Promise<void> | undefined {
    if (this.gpu.lost) throw this.gpu.lost;
    const abandon = (cause: unknown): never => {
      this.runtime.c.dn_session_abandon(this.session);
      throw cause;
    };
    try {
      this.runtime.onFallback = this.warnOfFallback;
      const status = start();
      if (status === PENDING || status === PAUSED) return this.resumeToEnd(status, resume, serve).catch(abandon);
      return void this.runtime.check(status);
    } catch (cause) {
      return abandon(cause);
    }
  }

  /** Once a node, though each new size makes a new plan. */
  private readonly warnOfFallback = ([node, operator, reason]: string[]): void => {
    if (this.warned.has(node)) return;
    this.warned.add(node);
    const what = operator ? `node "${node}" (${operator})` : 'a part of the model';
    warn(`${what} runs on the CPU: ${reason}. The session's placement() lists each such kernel.`, this.logLevel);
  };

  private async resumeToEnd(first: Status, resume: (isInLoop: boolean) => Status, serve?: Serve): Promise<void> {
    let sliceEnd = performance.now() + SLICE_MS;
    let status = first;
    for (; status === PENDING || status === PAUSED; status = resume(status === PAUSED)) {
      const serving = status === PAUSED && serve?.();
      if (serving) await serving;
      if (status === PENDING) {
        await this.player.play();
        await this.player.weights?.restoreWanted();
        await this.answerCall?.();
      } else if (performance.now() > sliceEnd) {
        await nextTask();
        sliceEnd = performance.now() + SLICE_MS;
      }
      this.runtime.onFallback = this.warnOfFallback;
    }
    this.runtime.check(status);
  }

  /** Plays a run's last list, with the reads of its outputs. */
  playLast(outputs: readonly Prepared[]): Promise<void> {
    return this.player.play(() => {
      this.forgetFeeds();
      return outputs.flatMap(({ read }) => read?.() ?? []);
    });
  }

  /** Plays what a failed run has left in the queue, which the core counts on. */
  async drain(): Promise<void> {
    if (this.inFlight) await this.inFlight;
    await this.player.play().catch(() => {});
  }

  /** Submits what the core has queued, and leaves it in flight. Nobody need await the result's `played`. */
  async launch(): Promise<{ played: Promise<void> }> {
    const flight = await this.player.submit();
    const all = Promise.allSettled([this.inFlight, flight.played]).then(() => {
      if (this.inFlight === all) this.inFlight = undefined;
    });
    this.inFlight = all;
    return flight;
  }

  /** Adds to the commands what an output needs. */
  abstract prepare(wanted: Wanted): Prepared;
}
