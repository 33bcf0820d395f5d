// The public trainer class: it checks the forms of the arguments and leaves the work to a handler.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { BackendName } from '../base/backends.js';
import { checkKind, checkReal, refuseRest } from '../base/checks.js';
import type { Feeds } from '../base/options.js';
import { classOf, type Source, toSource } from '../base/sources.js';
import type { OwnModel } from '../host/own-thread.js';
import { acquireModel } from '../load/jobs.js';
import { type AdapterConfig, configOf } from '../session/adapter.js';
import { chooseBackend } from '../session/providers.js';
import { checkFeeds } from '../session/session.js';
import { completeFeeds, shiftLabels } from './decoders.js';
import { TrainerHandler } from './handler.js';
import { type Labels as Given, type StepReport as Report, type TrainerOptions, toSettings } from './options.js';

export declare namespace Trainer {
  type Options = TrainerOptions;
  type Labels = Given;
  type StepReport = Report;
}

/** `Uint8Array<ArrayBuffer>`, in a form that TypeScript read before 5.7. */
type Bytes = ReturnType<Uint8Array['slice']>;

/** PEFT's adapter_model.safetensors and adapter_config.json. */
type SavedAdapter = { weights: Bytes; config: AdapterConfig };

/** Frees the trainers that were dropped without a release. */
const forgotten = new FinalizationRegistry<TrainerHandler>((handler) => handler.dispose());

function checkLabels(labels: Given): Given {
  checkKind('the labels', 'an object: { target, mask }', typeof labels === 'object' && labels && !('dims' in labels));
  const { target, mask, ...rest } = labels;
  refuseRest('the labels object, { target, mask },', rest);
  return labels;
}

/** Fine-tunes a model. It has its own copy of the weights that train, so sessions of that model never change. */
export class Trainer {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.TensorValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.TensorValueMetadata[];
  /** The weights that train, LoRA's among them. */
  readonly weightMetadata: readonly InferenceSession.TensorValueMetadata[];

  private constructor(
    private readonly handler: TrainerHandler,
    readonly backend: BackendName,
    private readonly isCausal: boolean,
  ) {
    forgotten.register(this, handler);
    this.inputMetadata = handler.inputs.filter(({ optional }) => !optional).map(({ metadata }) => metadata);
    this.outputMetadata = handler.outputs.map(({ metadata }) => metadata);
    this.weightMetadata = handler.weights.map(({ metadata }) => metadata);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /** Takes a model as `InferenceSession.create` does. */
  static async create(model: string | Source | ArrayBufferLike, options: TrainerOptions): Promise<Trainer> {
    const [source, settings] = [toSource(model), toSettings(options)];
    const { name, host, gpu } = await chooseBackend(options);
    const shared = await acquireModel(host, source, options);
    try {
      const { runtime, pointer } = shared.model as OwnModel;
      return new Trainer(
        new TrainerHandler(runtime, pointer, gpu, settings, () => shared.release()),
        name,
        options.loss === 'causal-lm',
      );
    } catch (error) {
      await shared.release();
      throw error;
    }
  }

  /** A change applies to the steps that are asked for after it. */
  get learningRate(): number {
    return this.handler.learningRate;
  }

  set learningRate(rate: number) {
    this.handler.setLearningRate(checkReal('learningRate', rate));
  }

  /** Runs the model, the loss and the gradients, and updates the weights. */
  async step(feeds: Feeds, labels: Given = {}): Promise<Report> {
    return this.handler.step(...this.batchOf(feeds, labels));
  }

  /** The gradient of each weight that trains, by name. No weight changes. */
  async gradients(feeds: Feeds, labels: Given = {}): Promise<Record<string, Tensor>> {
    return this.handler.gradients(...this.batchOf(feeds, labels));
  }

  /** Runs the model with its present weights. */
  async run(feeds: Feeds): Promise<Record<string, Tensor>> {
    return this.handler.run(this.feedsOf(feeds));
  }

  /** The .onnx file, with the present weights and any LoRA merged in. */
  async export(): Promise<Bytes> {
    return this.handler.write('dn_trainer_export');
  }

  /** A checkpoint, in the safetensors format: the weights that train, and the optimiser's state. */
  async save(): Promise<Bytes> {
    return this.handler.write('dn_trainer_save');
  }

  /** LoRA's adapter alone, which `InferenceSession.setAdapter` and PEFT take. */
  async saveAdapter(): Promise<SavedAdapter> {
    const weights = await this.handler.write('dn_trainer_save_adapter');
    return { weights, config: configOf(weights) };
  }

  /** Takes a checkpoint of a trainer with the same model and options. A failure changes nothing. */
  async restore(checkpoint: Uint8Array | ArrayBufferLike): Promise<void> {
    const kind = classOf(checkpoint);
    if (kind === 'Uint8Array') return this.handler.restore(checkpoint as Uint8Array);
    if (kind?.endsWith('ArrayBuffer')) return this.handler.restore(new Uint8Array(checkpoint as ArrayBuffer));
    throw new TypeError(`a checkpoint must be a Uint8Array or an ArrayBuffer, not ${kind ?? typeof checkpoint}`);
  }

  /** Frees the trainer, once what has been asked of it has ended. A second call does nothing. */
  async release(): Promise<void> {
    return this.handler.dispose();
  }

  private feedsOf(feeds: Feeds): InferenceSession.FeedsType {
    return this.isCausal ? completeFeeds(this.inputMetadata, checkFeeds(feeds)) : checkFeeds(feeds);
  }

  private batchOf(given: Feeds, labels: Given): [InferenceSession.FeedsType, Given] {
    const feeds = this.feedsOf(given);
    return [feeds, this.isCausal ? shiftLabels(feeds, checkLabels(labels)) : checkLabels(labels)];
  }
}
