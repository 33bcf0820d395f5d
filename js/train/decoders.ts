// What a language model needs beside its tokens: empty pasts, a mask, positions, and each token's successor as its
// label.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import { checkKind } from '../base/checks.js';
import type { Labels } from '../base/training.js';
import { type ElementType, TYPE_BY_NAME } from '../base/types.js';

type Feeds = InferenceSession.FeedsType;
type Input = InferenceSession.TensorValueMetadata;

/** As in PyTorch. */
const IGNORED = -100;

/** Without `valueAt`, it holds zeros. */
function tensorOf(type: string, dims: readonly number[], valueAt?: (index: number) => number): Tensor {
  const { array } = TYPE_BY_NAME.get(type) as ElementType;
  const count = dims.reduce((product, size) => product * size, 1);
  const data = new array(new ArrayBuffer(count * array.BYTES_PER_ELEMENT), 0, count);
  for (let i = 0; valueAt && i < count; i++) data[i] = type.endsWith('int64') ? BigInt(valueAt(i)) : valueAt(i);
  return { type, dims, data } as Tensor;
}

function tokensOf({ input_ids }: Feeds): Tensor {
  checkKind('input_ids', 'a tensor of [batch, tokens]', input_ids?.dims?.length === 2);
  return input_ids as Tensor;
}

/** Gives the reader of a tensor with a number for each token. Without a tensor, every number is 1. */
function byToken(name: string, tensor: Pick<Tensor, 'dims' | 'data'> | undefined, { dims }: Tensor) {
  checkKind(name, `a tensor in the shape of input_ids, [${dims}]`, !tensor || `${tensor.dims}` === `${dims}`);
  const data = tensor?.data;
  return (index: number): number => (data ? Number(data[index]) : 1);
}

/** Padding takes no position. */
function positionsOf({ type, shape }: Input, feeds: Feeds): Tensor {
  const tokens = tokensOf(feeds);
  const [batch = 0, length = 0] = tokens.dims;
  const isReal = byToken('attention_mask', feeds.attention_mask, tokens);
  const streams = shape.slice(0, -2).map((size) => Number(size) || 1);
  let next = 0;
  return tensorOf(type, [...streams, batch, length], (i) => {
    if (i % length === 0) next = 0;
    return isReal(i % (batch * length)) ? next++ : next;
  });
}

function fill(input: Input, feeds: Feeds): Tensor | undefined {
  const { name, type, shape } = input;
  const { dims } = tokensOf(feeds);
  if (name === 'attention_mask') return tensorOf(type, dims, () => 1);
  if (name === 'position_ids') return positionsOf(input, feeds);
  if (name === 'use_cache_branch') return tensorOf(type, [1]);
  if (!/^past[._]/.test(name)) return undefined;
  return tensorOf(type, [dims[0] as number, ...shape.slice(1).map((size) => (typeof size === 'number' ? size : 0))]);
}

/** Adds the inputs that a decoder has and the feeds leave out. */
export function completeFeeds(inputs: readonly Input[], feeds: Feeds): Feeds {
  const missing = inputs.filter(({ name }) => feeds[name] === undefined);
  return { ...feeds, ...Object.fromEntries(missing.map((input) => [input.name, fill(input, feeds)])) } as Feeds;
}

/** A model with no positions counts a row's tokens, and takes them to come first. */
function checkPadding(
  feeds: Feeds,
  isReal: (index: number) => number,
  [batch = 0, length = 0]: readonly number[],
): void {
  for (let i = 0; i < batch * length && !feeds.position_ids; i++) {
    checkKind(
      'the padding',
      'on the right, since the model has no position_ids',
      !(i % length && isReal(i) > isReal(i - 1)),
    );
  }
}

/** The labels of each position's logits, from complete feeds and from labels that line up with the tokens. */
export function shiftLabels(feeds: Feeds, { target, mask }: Labels): Labels {
  const tokens = tokensOf(feeds);
  const length = tokens.dims[1] as number;
  const labelAt = byToken('the target', (target ?? tokens) as Tensor, tokens);
  const weightAt = byToken('the mask', mask as Tensor | undefined, tokens);
  const isReal = byToken('attention_mask', feeds.attention_mask, tokens);
  checkPadding(feeds, isReal, tokens.dims);
  const counts = (i: number) => (i + 1) % length > 0 && isReal(i) && isReal(i + 1) && labelAt(i + 1) !== IGNORED;
  return {
    target: tensorOf('int32', tokens.dims, (i) => (counts(i) ? labelAt(i + 1) : 0)),
    mask: tensorOf('float32', tokens.dims, (i) => (counts(i) ? weightAt(i + 1) : 0)),
  };
}
