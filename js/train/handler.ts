// Owns one `dn_trainer`. Its tasks take turns, in the order in which they were asked for.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { AnyGpu, GpuRunner } from '../gpu/runner.js';
import { attachGpu } from '../host/attach.js';
import { Feeder } from '../host/feeds.js';
import type { Pointer } from '../wasm/abi.js';
import { type Port, readPorts } from '../wasm/ports.js';
import type { Runtime } from '../wasm/runtime.js';
import { readTensor } from '../wasm/tensors.js';
import { TASK, type TrainingExports } from './abi.js';
import { type Labels, type Settings, type StepReport, withSettings } from './options.js';

type Feeds = InferenceSession.FeedsType;

export class TrainerHandler {
  readonly inputs: Port[];
  readonly outputs: Port[];
  readonly weights: Port[];
  /** What the next step to be asked for will use, as far as that is known. */
  learningRate: number;

  private readonly trainer: Pointer;
  private readonly feeder: Feeder;
  private readonly runner: GpuRunner | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private disposal: Promise<void> | undefined;
  private rateChanges = 0;

  constructor(
    private readonly runtime: Runtime,
    model: Pointer,
    gpu: AnyGpu | undefined,
    settings: Settings,
    private readonly ended: () => Promise<void>,
  ) {
    const { c, result, error } = runtime;
    const trainer = withSettings(runtime, settings, (block) =>
      runtime.take(this.c.dn_wasm_trainer_create(model, block, result, error)),
    );
    this.trainer = trainer;
    this.inputs = readPorts(runtime, (index) => c.dn_model_input(model, index));
    this.outputs = readPorts(runtime, (index) => c.dn_model_output(model, index));
    this.weights = readPorts(runtime, (index) => this.c.dn_trainer_weight(trainer, index));
    this.learningRate = this.c.dn_trainer_learning_rate(trainer);
    this.feeder = new Feeder(runtime, this.inputs, 2);
    try {
      this.runner = gpu && attachGpu(runtime, this.c.dn_wasm_trainer_session(trainer), gpu);
    } catch (cause) {
      this.c.dn_trainer_release(trainer);
      throw cause;
    }
  }

  step(feeds: Feeds, labels: Labels): Promise<StepReport> {
    return this.perform(TASK.update, feeds, labels, () => {
      const { runtime } = this;
      this.c.dn_wasm_trainer_adopt(this.trainer, runtime.shape);
      const [loss = 0, gradientNorm = 0, skipped, heapBytes = 0] = new Float64Array(
        runtime.heap.buffer,
        runtime.shape,
        4,
      );
      return { loss, gradientNorm, skipped: skipped === 1, peakBytes: this.runner?.gpu.bytes ?? heapBytes };
    });
  }

  gradients(feeds: Feeds, labels: Labels): Promise<Record<string, Tensor>> {
    return this.perform(TASK.differentiate, feeds, labels, () =>
      this.read(this.weights, (index) => this.c.dn_wasm_trainer_gradient(this.trainer, index)),
    );
  }

  run(feeds: Feeds): Promise<Record<string, Tensor>> {
    return this.perform(TASK.predict, feeds, {}, (results) =>
      this.read(this.outputs, (index) => this.runtime.word(results + 4 * index)),
    );
  }

  write(writer: 'dn_trainer_export' | 'dn_trainer_save' | 'dn_trainer_save_adapter'): Promise<Uint8Array<ArrayBuffer>> {
    const { runtime, trainer } = this;
    return this.inTurn(async () => {
      await this.fetch(true);
      const file = runtime.take(this.c[writer](trainer, runtime.result, runtime.error));
      try {
        return readTensor(runtime, file).data as Uint8Array<ArrayBuffer>;
      } finally {
        runtime.c.dn_tensor_release(file);
      }
    });
  }

  async restore(checkpoint: Uint8Array): Promise<void> {
    const { runtime, trainer, rateChanges } = this;
    this.checkLive();
    const { length } = checkpoint;
    const copy = runtime.allocate(length);
    runtime.heap.bytes.set(checkpoint, copy);
    await this.inTurn(() => {
      const status = this.c.dn_trainer_restore(trainer, copy, length, runtime.error);
      runtime.c.free(copy);
      runtime.check(status);
      if (rateChanges === this.rateChanges) this.learningRate = this.c.dn_trainer_learning_rate(trainer);
    });
  }

  setLearningRate(rate: number): void {
    this.inTurn(() => this.c.dn_trainer_set_learning_rate(this.trainer, rate, this.runtime.error));
    this.rateChanges++;
    this.learningRate = rate;
  }

  dispose(): Promise<void> {
    this.disposal ??= this.queue.then(() => {
      this.c.dn_trainer_release(this.trainer);
      this.runner?.dispose();
      return this.ended();
    });
    return this.disposal;
  }

  private get c(): TrainingExports {
    return this.runtime.c as unknown as TrainingExports;
  }

  private checkLive(): void {
    if (this.disposal) throw new Error('the trainer has been released');
  }

  private inTurn<T>(task: () => T | Promise<T>): Promise<T> {
    this.checkLive();
    const turn = this.queue.then(async () => {
      try {
        return await task();
      } catch (error) {
        await this.runner?.drain();
        throw error;
      } finally {
        this.c.dn_wasm_trainer_end(this.trainer);
      }
    });
    this.queue = turn.catch(() => {});
    return turn;
  }

  /** The batch is copied at once, although the task may have to wait. */
  private perform<T>(task: number, feeds: Feeds, { target, mask }: Labels, finish: (results: Pointer) => T) {
    const { runtime, runner, trainer } = this;
    this.checkLive();
    const batch = this.feeder.take(feeds, runner, { target, mask } as Feeds);
    const copied = runner?.snapshotFeeds();
    return this.inTurn(async () => {
      const status = this.c.dn_wasm_trainer_begin(trainer, task, batch, runtime.result, runtime.error);
      const [inputs, results] = [runtime.word(runtime.result), runtime.word(runtime.result + 4)];
      this.feeder.free(batch);
      runtime.check(status);
      if (runner) await runner.compute(inputs, results, 0, () => {});
      else
        runtime.check(
          runtime.c.dn_session_run(this.c.dn_wasm_trainer_session(trainer), inputs, results, runtime.error),
        );
      await this.fetch(false);
      await copied;
      return finish(results);
    });
  }

  /** Brings the state, or else a task's results, from the GPU. */
  private async fetch(state: boolean): Promise<void> {
    if (!this.runner) return;
    this.runtime.check(this.c.dn_wasm_trainer_fetch(this.trainer, state, this.runtime.error));
    await this.runner.player.play();
  }

  private read(ports: readonly Port[], tensorAt: (index: number) => Pointer): Record<string, Tensor> {
    return Object.fromEntries(ports.map(({ name }, index) => [name, readTensor(this.runtime, tensorAt(index))]));
  }
}
