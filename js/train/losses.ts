// The `loss` option and a step's labels, and their forms in the core.
import { checkChoice, checkKind, checkReal, checkWhole, refuseRest } from '../base/checks.js';
import type { Feed } from '../base/options.js';
import { quoted } from '../base/text.js';
import { type Labels, type LabelTensors, labelName, type Settings } from '../base/training.js';
import { real, whole } from './numbers.js';

/** In the order of `dn_loss`. */
const LOSSES = ['output', 'mse', 'bce-with-logits', 'cross-entropy', 'dice', 'softmax-dice'] as const;

/** With 'output', the model's own output is the loss. */
export type LossName = (typeof LOSSES)[number];

export interface LossTerm {
  name: LossName;
  /** The default is the trainer's. */
  output?: string;
  /** Likewise. */
  classAxis?: number;
  /** In the sum of the terms. The default is 1. */
  weight?: number;
  /** The default is 'mean'. */
  reduction?: 'mean' | 'sum';
  /** For cross-entropy and softmax Dice. */
  classWeights?: ArrayLike<number>;
  /** For the same: a label that counts as masked. The default is -100. */
  ignoreIndex?: number;
  /** For cross-entropy. */
  labelSmoothing?: number;
  /** For binary cross-entropy: the weight of the positives, or one for each class. */
  posWeight?: number | ArrayLike<number>;
}

function weightsOf(name: string, list: ArrayLike<number> | undefined): Float32Array | undefined {
  if (list === undefined) return undefined;
  checkKind(name, 'a list of numbers', typeof list === 'object' && list?.length > 0);
  return Float32Array.from(list, (weight) => checkReal(`each of ${name}`, weight));
}

function refuseForeign({ name, classWeights, ignoreIndex, labelSmoothing, posWeight }: LossTerm, rest: object): void {
  const hasClasses = name === 'cross-entropy' || name === 'softmax-dice';
  refuseRest(`the loss "${name}"`, {
    ...rest,
    ...(!hasClasses && { classWeights, ignoreIndex }),
    ...(name !== 'cross-entropy' && { labelSmoothing }),
    ...(name !== 'bce-with-logits' && { posWeight }),
  });
}

function termSettings(term: LossTerm): Settings {
  const { name, output, classAxis, weight, reduction = 'mean', ...specific } = term;
  const { classWeights, ignoreIndex, labelSmoothing = 0, posWeight, ...rest } = specific;
  const code = 1 + checkChoice('loss', name, LOSSES);
  refuseForeign(term, rest);
  checkKind('output', 'a name', output === undefined || typeof output === 'string');
  if (classAxis === 0) throw new RangeError('classAxis cannot be 0; for logits with one axis, use -1');
  const weights =
    weightsOf('classWeights', classWeights) ??
    weightsOf('posWeight', typeof posWeight === 'number' ? [posWeight] : posWeight);
  return [
    output === undefined ? undefined : [output],
    weights,
    code,
    whole('classAxis', classAxis, -10),
    real('weight', weight),
    weights?.length,
    Number(ignoreIndex !== undefined),
    checkWhole('ignoreIndex', ignoreIndex ?? 0, -(2 ** 31)),
    checkReal('labelSmoothing', labelSmoothing),
    checkChoice('reduction', reduction, ['mean', 'sum']),
  ];
}

/** The count of the terms, then each. */
export function lossSettings(loss: unknown, defaults: { output: unknown; classAxis: unknown }): Settings {
  const terms = [loss].flat().map((term) => (typeof term === 'object' && term ? term : { name: term }) as LossTerm);
  checkKind('loss', 'a name, a term, or a list with at least one', terms.length);
  const completed = terms.map(({ output = defaults.output, classAxis = defaults.classAxis, ...term }) => ({
    ...term,
    output,
    classAxis,
  }));
  return [terms.length, ...(completed as LossTerm[]).flatMap(termSettings)];
}

/** Anything that is not plainly an object of tensors is taken for a tensor, and refused as one. */
const isByOutput = (given: unknown): given is Record<string, Feed> =>
  typeof given === 'object' &&
  !!given &&
  !Array.isArray(given) &&
  !ArrayBuffer.isView(given) &&
  !Array.isArray((given as Feed).dims);

export function checkLabels(labels: Labels): Labels {
  checkKind('the labels', 'an object: { target, mask }', typeof labels === 'object' && labels && !('dims' in labels));
  const { target, mask, ...rest } = labels;
  refuseRest('the labels object, { target, mask },', rest);
  return labels;
}

export function toLabelTensors({ target, mask }: Labels, outputs: readonly string[]): LabelTensors {
  const entries = Object.entries({ target, mask }).flatMap(([kind, given]) => {
    if (!isByOutput(given)) return [[kind, given]];
    return Object.entries(given).map(([output, tensor]) => {
      if (outputs.includes(output)) return [labelName(kind, output), tensor];
      throw new Error(`the ${kind} names ${quoted(output)}, but the model's outputs are ${quoted(outputs)}`);
    });
  });
  return Object.fromEntries(entries);
}
