// A prompt of tokens and embeddings, and the embeddings for any stretch of what it grows into.
import { Tensor } from 'onnxruntime-common';
import { checkKind, checkWhole } from '../base/checks.js';
import { failure } from '../base/platform.js';
import type { NumericArray } from '../base/types.js';
import { checkedData, typeOf } from '../wasm/tensors.js';
import { InferenceSession, isTensor } from './session.js';

/** Tokens. For a model that takes `inputs_embeds`, tensors of embeddings may stand among them, or alone. */
export type Prompt = Iterable<number | bigint | Tensor> | Tensor;

/** Gives a row of reals for each token: a session from `input_ids` to `inputs_embeds`, or a function. */
export type Embedder = InferenceSession | ((tokens: number[]) => Tensor | Promise<Tensor>);

/** @internal */
export const toToken = (name: string, item: unknown): number =>
  checkWhole(`each token of ${name}`, typeof item === 'bigint' ? Number(item) : item, 0);

/** @internal */
export function checkList(name: string, list: unknown): void {
  checkKind(name, 'a list of tokens', typeof list === 'object' && list && Symbol.iterator in list);
}

function checked(rows: Tensor): Tensor {
  try {
    if (rows?.location === 'gpu-buffer') throw new Error('they are on a GPU: call their getData()');
    return { data: checkedData(rows, typeOf(rows)), type: rows.type, dims: rows.dims } as Tensor;
  } catch (cause) {
    throw failure('the embeddings', cause);
  }
}

async function runEmbedder(session: InferenceSession, tokens: number[]): Promise<Tensor> {
  const input = session.inputMetadata.find(({ name }) => name === 'input_ids') ?? session.inputMetadata[0];
  const output = session.outputNames.find((name) => name === 'inputs_embeds') ?? (session.outputNames[0] as string);
  const ids = new Tensor(input?.type === 'int32' ? 'int32' : 'int64', tokens, [1, tokens.length]);
  const rows = (await session.run({ [input?.name ?? 'input_ids']: ids }, [output]))[output] as Tensor;
  await rows.getData(true);
  return rows;
}

/** A negative number that stands for a row, by which a context knows it again. This is FNV-1a. */
function standIn({ buffer, byteOffset, byteLength }: NumericArray, seed: number): number {
  let hash = 0x811c9dc5 ^ seed;
  for (const byte of new Uint8Array(buffer, byteOffset, byteLength)) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash | (1 << 31);
}

/** @internal */
export class Sequence {
  /** The prompt, then the tokens that have been made. */
  readonly tokens: number[] = [];
  /** Time, height and width for each of the prompt's. */
  private readonly places: number[] = [];
  private nextPlace = 0;
  /** The rows that were given, by their index in `tokens`. */
  private readonly rows = new Map<number, Tensor>();

  constructor(prompt: Prompt) {
    const items = isTensor(prompt) ? [prompt] : prompt;
    checkList('the prompt', items);
    for (const item of items) {
      if (isTensor(item)) this.addRows(checked(item));
      else this.add(toToken('the prompt', item));
    }
    if (!this.tokens.length) throw new RangeError('the prompt must have at least one token');
  }

  get hasRows(): boolean {
    return this.rows.size > 0;
  }

  /** Undefined if they only count from 0. */
  get positions(): Tensor | undefined {
    return this.hasRows ? new Tensor('int32', this.places) : undefined;
  }

  /** Those of the tokens from `start` to before `end`, in pieces. */
  async embeddings(start: number, end: number, embed: Embedder | undefined): Promise<Tensor[]> {
    const pieces: Tensor[] = [];
    for (let first = start, next = first + 1; first < end; first = next++) {
      const given = this.rows.get(first);
      while (!given && next < end && !this.rows.has(next)) next++;
      pieces.push(given ?? (await embedTokens(embed, this.tokens.slice(first, next))));
    }
    return pieces;
  }

  private add(token: number): void {
    this.tokens.push(token);
    this.places.push(this.nextPlace, this.nextPlace, this.nextPlace++);
  }

  /** Those of shape [1, height, width, size] are a picture's, and are placed as Qwen2-VL places them. */
  private addRows({ type, dims, data }: Tensor): void {
    const size = dims.at(-1) ?? 0;
    const isSound = size > 0 && dims.length <= 4 && (dims.length < 3 || dims[0] === 1);
    checkKind(`embeddings of shape [${dims}]`, '[1, length, size], or [1, height, width, size] for a picture', isSound);
    const [time, width] = [this.nextPlace, dims.length === 4 ? (dims[2] as number) : 0];
    for (let index = 0; index < data.length / size; index++) {
      const row = (data as NumericArray).slice(index * size, (index + 1) * size);
      this.rows.set(this.tokens.length, { type, dims: [size], data: row } as unknown as Tensor);
      if (!width) {
        this.add(standIn(row, 0));
        continue;
      }
      const [y, x] = [Math.floor(index / width), index % width];
      this.tokens.push(standIn(row, (y << 16) + x + 1));
      this.places.push(time, time + y, time + x);
      this.nextPlace = Math.max(this.nextPlace, time + y + 1, time + x + 1);
    }
  }
}

async function embedTokens(embed: Embedder | undefined, tokens: number[]): Promise<Tensor> {
  if (!embed) throw new TypeError('the model takes "inputs_embeds", so its tokens need the embed option');
  return embed instanceof InferenceSession ? runEmbedder(embed, tokens) : checked(await embed(tokens));
}
