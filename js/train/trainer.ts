// The public trainer class: it checks the forms of the arguments and leaves the work to a handler.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import type { BackendName } from '../base/backends.js';
import { checkReal } from '../base/checks.js';
import { warn } from '../base/env.js';
import type { Feeds } from '../base/options.js';
import { classOf, type Source, toSource } from '../base/sources.js';
import type { Labels as Given, InitializerReport, LabelTensors, StepReport as Report } from '../base/training.js';
import type { TrainerDescription, TrainerHandle } from '../host/trainer.js';
import { acquireModel } from '../load/jobs.js';
import { type AdapterConfig, configOf } from '../session/adapter.js';
import { hostFor } from '../session/open.js';
import { chooseBackend } from '../session/providers.js';
import { checkFeeds } from '../session/session.js';
import { completeFeeds, shiftLabels } from './decoders.js';
import { checkLabels, type LossTerm as Term, toLabelTensors } from './losses.js';
import { type TrainerOptions, toSettings } from './options.js';

export declare namespace Trainer {
  type Options = TrainerOptions;
  type LossTerm = Term;
  type Initializer = InitializerReport;
  type Labels = Given;
  type StepReport = Report;
}

/** `Uint8Array<ArrayBuffer>`, in a form that TypeScript read before 5.7. */
type Bytes = ReturnType<Uint8Array['slice']>;

/** PEFT's adapter_model.safetensors and adapter_config.json. */
type SavedAdapter = { weights: Bytes; config: AdapterConfig };

/** Frees the trainers that were dropped without a release. */
const forgotten = new FinalizationRegistry<TrainerHandle>((handler) => handler.dispose());

function toBytes(checkpoint: unknown): Uint8Array {
  const kind = classOf(checkpoint);
  if (kind === 'Uint8Array') return checkpoint as Uint8Array;
  if (kind?.endsWith('ArrayBuffer')) return new Uint8Array(checkpoint as ArrayBuffer);
  throw new TypeError(`a checkpoint must be a Uint8Array or an ArrayBuffer, not ${kind ?? typeof checkpoint}`);
}

const namesOf = ({ weights }: TrainerDescription): string =>
  weights
    .map(({ name }) => name)
    .sort()
    .join();

/** Fine-tunes a model. It has its own copy of the weights that train, so sessions of that model never change. */
export class Trainer {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.TensorValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.TensorValueMetadata[];

  private description: TrainerDescription;
  /** What the next step to be asked for will use, as far as that is known. */
  private rate: number;
  private rateChanges = 0;
  private disposal: Promise<void> | undefined;

  private constructor(
    private readonly opened: TrainerHandle,
    readonly backend: BackendName,
    private readonly isCausal: boolean,
    private readonly logLevel: number | undefined,
  ) {
    forgotten.register(this, opened, this);
    this.description = opened.description;
    const { inputs, outputs, learningRate, warning } = this.description;
    if (warning) warn(`training may differ from PyTorch's. ${warning}.`, logLevel);
    this.rate = learningRate;
    this.inputMetadata = inputs.filter(({ optional }) => !optional).map(({ metadata }) => metadata);
    this.outputMetadata = outputs.map(({ metadata }) => metadata);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /** Takes a model as `InferenceSession.create` does. */
  static async create(model: string | Source | ArrayBufferLike, options: TrainerOptions): Promise<Trainer> {
    const [source, settings] = [toSource(model), toSettings(options)];
    const choice = await chooseBackend(options);
    const shared = await acquireModel(await hostFor(choice), source, options);
    try {
      const handler = await shared.model.createTrainer(choice.gpu, settings, () => shared.release());
      return new Trainer(handler, choice.name, options.loss === 'causal-lm', options.logSeverityLevel);
    } catch (error) {
      await shared.release();
      throw error;
    }
  }

  /** The weights that train, LoRA's among them. */
  get weightMetadata(): readonly InferenceSession.TensorValueMetadata[] {
    return this.description.weights.map(({ metadata }) => metadata);
  }

  /** Every initializer, with whether it trains and why. */
  get initializers(): readonly InitializerReport[] {
    return this.description.initializers;
  }

  /** What the file could not settle about which weights train, or ''. `create` has printed it. */
  get warning(): string {
    return this.description.warning;
  }

  /** A change applies to the steps that are asked for after it. */
  get learningRate(): number {
    return this.rate;
  }

  set learningRate(rate: number) {
    this.handler.setLearningRate(checkReal('learningRate', rate));
    this.rateChanges++;
    this.rate = rate;
  }

  /** Runs the model, the loss and the gradients, and updates the weights. */
  async step(feeds: Feeds, labels: Given = {}): Promise<Report> {
    return this.handler.step(...this.batchOf(feeds, labels));
  }

  /** The gradient of each weight that trains, by name. No weight changes. */
  async gradients(feeds: Feeds, labels: Given = {}): Promise<Record<string, Tensor>> {
    return this.handler.gradients(...this.batchOf(feeds, labels));
  }

  /** The loss in inference form. Nothing changes. */
  async evaluate(feeds: Feeds, labels: Given = {}): Promise<Pick<Report, 'loss'>> {
    return { loss: await this.handler.evaluate(...this.batchOf(feeds, labels)) };
  }

  /** Runs the model in inference form, with its present weights. */
  async run(feeds: Feeds): Promise<Record<string, Tensor>> {
    return this.handler.run(this.feedsOf(feeds));
  }

  /** The .onnx file in inference form, with the present weights and any LoRA merged in. */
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
    const { rateChanges } = this;
    const restored = await this.handler.restore(toBytes(checkpoint));
    if (namesOf(restored) !== namesOf(this.description)) {
      warn('the checkpoint brings its own choice of weights, which `initializers` now lists', this.logLevel);
    }
    this.description = restored;
    if (rateChanges === this.rateChanges) this.rate = restored.learningRate;
  }

  /** Frees the trainer, once what has been asked of it has ended. A second call does nothing. */
  async release(): Promise<void> {
    forgotten.unregister(this);
    this.disposal ??= this.opened.dispose();
    return this.disposal;
  }

  private get handler(): TrainerHandle {
    if (this.disposal) throw new Error('the trainer has been released');
    return this.opened;
  }

  private feedsOf(feeds: Feeds): InferenceSession.FeedsType {
    return this.isCausal ? completeFeeds(this.inputMetadata, checkFeeds(feeds)) : checkFeeds(feeds);
  }

  private batchOf(given: Feeds, labels: Given): [InferenceSession.FeedsType, LabelTensors] {
    const feeds = this.feedsOf(given);
    const aligned = this.isCausal ? shiftLabels(feeds, checkLabels(labels)) : checkLabels(labels);
    return [feeds, toLabelTensors(aligned, this.outputNames)];
  }
}
