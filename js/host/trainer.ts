// Owns one `dn_trainer`. Its tasks take turns, in the order in which they were asked for.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { InitializerReport, StepReport } from '../base/training.js';
import { type LabelTensors, labelName, type Settings } from '../base/training.js';
import type { AnyGpu, GpuRunner } from '../gpu/runner.js';
import type { Pointer } from '../wasm/abi.js';
import { type Port, readPorts } from '../wasm/ports.js';
import type { Runtime } from '../wasm/runtime.js';
import { type Executor, runSlices } from '../wasm/slices.js';
import { readTensor } from '../wasm/tensors.js';
import { attachGpu } from './attach.js';
import { Feeder } from './feeds.js';
import { INITIALIZER, TASK, type TrainingExports } from './trainer-abi.js';
import { withSettings } from './trainer-settings.js';

type Feeds = InferenceSession.FeedsType;
export type Writer = 'dn_trainer_export' | 'dn_trainer_save' | 'dn_trainer_save_adapter';

/** What the page knows of a trainer. A restore may change all but the inputs and outputs. */
export interface TrainerDescription {
  inputs: Port[];
  outputs: Port[];
  weights: Port[];
  initializers: InitializerReport[];
  warning: string;
  learningRate: number;
}

/** What a `Trainer` needs, from this file's handler or the proxy's. No call may follow `dispose`. */
export type TrainerHandle = Pick<
  TrainerHandler,
  'description' | 'step' | 'evaluate' | 'gradients' | 'run' | 'write' | 'restore' | 'setLearningRate' | 'dispose'
>;

export class TrainerHandler {
  description: TrainerDescription;

  private readonly trainer: Pointer;
  private readonly session: Pointer;
  private readonly feeder: Feeder;
  /** In the order of their slots, which follow the inputs'. */
  private readonly labelNames: string[];
  private readonly runner: GpuRunner | undefined;
  private executor: Executor | undefined;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly runtime: Runtime,
    private readonly model: Pointer,
    gpu: AnyGpu | undefined,
    settings: Settings,
    private readonly ended: () => Promise<void>,
  ) {
    const { result, error } = runtime;
    const trainer = withSettings(runtime, settings, (block) =>
      runtime.take(this.c.dn_wasm_trainer_create(model, block, result, error)),
    );
    this.trainer = trainer;
    this.session = this.c.dn_wasm_trainer_session(trainer);
    this.description = this.describe();
    const { inputs, outputs } = this.description;
    const kinds = ['target', 'mask'];
    this.labelNames = [...kinds, ...kinds.flatMap((kind) => outputs.map(({ name }) => labelName(kind, name)))];
    this.feeder = new Feeder(runtime, inputs, this.labelNames.length);
    try {
      this.runner = gpu && attachGpu(runtime, this.session, gpu);
      this.runner?.tune();
    } catch (cause) {
      this.c.dn_trainer_release(trainer);
      throw cause;
    }
  }

  /** Before the first task. */
  useExecutor(assign: (runtime: Runtime, session: Pointer) => Executor | undefined): void {
    this.executor = assign(this.runtime, this.session);
  }

  step(feeds: Feeds, labels: LabelTensors): Promise<StepReport> {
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

  evaluate(feeds: Feeds, labels: LabelTensors): Promise<number> {
    return this.perform(TASK.evaluate, feeds, labels, () => this.c.dn_wasm_trainer_loss(this.trainer));
  }

  gradients(feeds: Feeds, labels: LabelTensors): Promise<Record<string, Tensor>> {
    return this.perform(TASK.differentiate, feeds, labels, () =>
      this.read(this.description.weights, (index) => this.c.dn_wasm_trainer_gradient(this.trainer, index)),
    );
  }

  run(feeds: Feeds): Promise<Record<string, Tensor>> {
    return this.perform(TASK.predict, feeds, {}, (results) =>
      this.read(this.description.outputs, (index) => this.runtime.word(results + 4 * index)),
    );
  }

  write(writer: Writer): Promise<Uint8Array<ArrayBuffer>> {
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

  async restore(checkpoint: Uint8Array): Promise<TrainerDescription> {
    const { runtime, trainer } = this;
    const { length } = checkpoint;
    const copy = runtime.allocate(length);
    runtime.heap.bytes.set(checkpoint, copy);
    return this.inTurn(() => {
      const status = this.c.dn_trainer_restore(trainer, copy, length, runtime.error);
      runtime.c.free(copy);
      runtime.check(status);
      this.description = this.describe();
      return this.description;
    });
  }

  setLearningRate(rate: number): void {
    this.inTurn(() => this.c.dn_trainer_set_learning_rate(this.trainer, rate, this.runtime.error));
  }

  async dispose(): Promise<void> {
    await this.queue;
    this.c.dn_trainer_release(this.trainer);
    this.runner?.dispose();
    this.executor?.leave();
    await this.ended();
  }

  private get c(): TrainingExports {
    return this.runtime.c as unknown as TrainingExports;
  }

  private describe(): TrainerDescription {
    const { runtime, model, trainer, c } = this;
    return {
      inputs: readPorts(runtime, (index) => runtime.c.dn_model_input(model, index)),
      outputs: readPorts(runtime, (index) => runtime.c.dn_model_output(model, index)),
      weights: readPorts(runtime, (index) => c.dn_trainer_weight(trainer, index)),
      initializers: this.readInitializers(),
      warning: runtime.string(c.dn_trainer_warning(trainer)),
      learningRate: c.dn_trainer_learning_rate(trainer),
    };
  }

  private readInitializers(): InitializerReport[] {
    const { runtime } = this;
    const field = (index: number, offset: number): number => {
      const report = this.c.dn_trainer_initializer(this.trainer, index);
      return report && runtime.word(report + offset);
    };
    return readPorts(runtime, (index) => field(index, INITIALIZER.port)).map(({ metadata }, index) => ({
      name: metadata.name,
      path: runtime.string(field(index, INITIALIZER.path)),
      type: metadata.type,
      shape: metadata.shape as number[],
      trains: (field(index, INITIALIZER.trains) & 0xff) !== 0,
      reason: runtime.string(field(index, INITIALIZER.reason)),
    }));
  }

  private inTurn<T>(task: () => T | Promise<T>): Promise<T> {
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
  private perform<T>(task: number, feeds: Feeds, labels: LabelTensors, finish: (results: Pointer) => T) {
    const { runtime, runner, trainer } = this;
    const batch = this.feeder.take(
      feeds,
      runner,
      Object.fromEntries(this.labelNames.map((name) => [name, labels[name]])),
    );
    const copied = runner?.snapshotFeeds();
    return this.inTurn(async () => {
      const status = this.c.dn_wasm_trainer_begin(trainer, task, batch, runtime.result, runtime.error);
      const [inputs, results] = [runtime.word(runtime.result), runtime.word(runtime.result + 4)];
      this.feeder.free(batch);
      runtime.check(status);
      await (runner ? runner.compute(inputs, results, 0, () => {}) : this.computeOnCpu(inputs, results));
      await this.fetch(false);
      await copied;
      return finish(results);
    });
  }

  private async computeOnCpu(inputs: Pointer, outputs: Pointer): Promise<void> {
    const { runtime, session } = this;
    try {
      await runSlices(runtime, this.executor, { session, inputs, outputs, request: 0 }, () => {});
    } catch (error) {
      runtime.c.dn_session_abandon(session);
      throw error;
    }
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
