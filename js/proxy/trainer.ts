// The page's end of a trainer that is in the proxy's worker. Its calls arrive there in the order in which they are made.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { LabelTensors, StepReport } from '../base/training.js';
import type { TrainerDescription, TrainerHandle, Writer } from '../host/trainer.js';
import type { Channel } from './channel.js';
import { pack } from './handler.js';
import { toOutput } from './serialised.js';
import type { Server } from './server.js';

type Feeds = InferenceSession.FeedsType;

const packLabels = (labels: LabelTensors) => pack(labels as Feeds, (name) => `the ${name}`);

export class ProxyTrainer implements TrainerHandle {
  constructor(
    private readonly server: Channel<Server>,
    private readonly id: number,
    readonly description: TrainerDescription,
    readonly dispose: () => Promise<void>,
  ) {}

  step(feeds: Feeds, labels: LabelTensors): Promise<StepReport> {
    return this.server.call('measure', this.id, 'step', pack(feeds), packLabels(labels)) as Promise<StepReport>;
  }

  evaluate(feeds: Feeds, labels: LabelTensors): Promise<number> {
    return this.server.call('measure', this.id, 'evaluate', pack(feeds), packLabels(labels)) as Promise<number>;
  }

  gradients(feeds: Feeds, labels: LabelTensors): Promise<Record<string, Tensor>> {
    return this.compute('gradients', feeds, labels);
  }

  run(feeds: Feeds): Promise<Record<string, Tensor>> {
    return this.compute('run', feeds, {});
  }

  async write(writer: Writer): Promise<Uint8Array<ArrayBuffer>> {
    return new Uint8Array(await this.server.call('writeTrainer', this.id, writer));
  }

  restore(checkpoint: Uint8Array): Promise<TrainerDescription> {
    return this.server.call('restore', this.id, new Uint8Array(checkpoint).buffer);
  }

  /** It fails only if the worker has stopped, which the next step will say. */
  setLearningRate(rate: number): void {
    this.server.call('setLearningRate', this.id, rate).catch(() => {});
  }

  private async compute(task: 'gradients' | 'run', feeds: Feeds, labels: LabelTensors) {
    const tensors = await this.server.call('compute', this.id, task, pack(feeds), packLabels(labels));
    return Object.fromEntries(tensors.map(([name, tensor]) => [name, toOutput(tensor)]));
  }
}
