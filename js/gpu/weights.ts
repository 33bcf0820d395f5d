// One model's weights on one device, which all its sessions there share. See src/base/weight_store.h.
import type { Pointer, WeightSink } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { Held } from './buffers.js';
import { type Gpu, wholeWords } from './device.js';

const COPY_BYTES = 1 << 20;
/** The browser keeps a copy of each write until the GPU has done it, so a load waits after this many bytes. */
const WINDOW_BYTES = 64 << 20;

/** Writes go through this: they must be whole words, and Node's binding takes no shared memory. */
let scratch: Uint8Array<ArrayBuffer> | undefined;
let count = 0;

interface Weight {
  readonly bytes: number;
  readonly pieceBytes: number;
  readonly pieces: Held[];
  written: number;
  /** What has come after the last whole word. */
  tail: Uint8Array;
}

export class WeightStore implements WeightSink {
  readonly id = ++count;
  /** Its `dn_model`, once that has been loaded. */
  model: Pointer = 0;

  private readonly weights = new Map<number, Weight>();
  /** Piece i of a weight has its name plus i. */
  private readonly buffers = new Map<number, Held>();
  private users = 1;
  private unconfirmedBytes = 0;
  private writes: Promise<unknown> = Promise.resolve();
  private failure: Error | undefined;

  constructor(
    private readonly runtime: Runtime,
    readonly gpu: Gpu,
  ) {
    runtime.weightStores.set(this.id, this);
  }

  /** The caller releases the result. */
  static of(runtime: Runtime, model: Pointer, gpu: Gpu): WeightStore {
    const stores = [...runtime.weightStores.values()] as WeightStore[];
    const known = stores.find((store) => store.model === model && store.gpu === gpu);
    return known?.retain() ?? Object.assign(new WeightStore(runtime, gpu), { model });
  }

  retain(): this {
    this.users++;
    return this;
  }

  release(): void {
    if (--this.users) return;
    for (const name of this.weights.keys()) this.remove(name);
    this.runtime.weightStores.delete(this.id);
    this.gpu.destroyFree();
  }

  buffer(name: number): Held | undefined {
    return this.buffers.get(name);
  }

  holds(name: number): boolean {
    return this.weights.has(name);
  }

  /** A weight that the device refuses is removed, so that a later run tries again. */
  append(name: number, bytes: number, data: Uint8Array): void {
    const writing = this.gpu.perform([], () => {
      this.write(this.weights.get(name) ?? this.add(name, bytes), data);
      return [];
    });
    const weight = this.weights.get(name);
    const checked = writing.catch((error) => {
      this.failure ??= error;
      if (this.weights.get(name) === weight) this.remove(name);
    });
    this.writes = this.writes.then(() => checked);
    this.unconfirmedBytes += data.length;
  }

  /** Why a write failed, if one has since this was last asked. */
  async takeFailure(): Promise<Error | undefined> {
    await this.writes;
    const { failure } = this;
    this.failure = undefined;
    return failure;
  }

  /** For a load: waits for the GPU if it is far behind or the file has ended, and throws what it has refused. */
  async keepUp(hasEnded: boolean): Promise<void> {
    if (!hasEnded && this.unconfirmedBytes < WINDOW_BYTES) return;
    this.unconfirmedBytes = 0;
    await this.gpu.finish();
    const failure = await this.takeFailure();
    if (failure) throw failure;
  }

  /** Reads back the streamed weights that a pending run needs on the CPU. */
  async restoreWanted(): Promise<void> {
    const { runtime, model } = this;
    const { c, result, error } = runtime;
    const wanted = (): number => c.dn_wasm_wanted_weight(model) >>> 0;
    for (let name = wanted(); name; name = wanted()) {
      const { bytes, pieceBytes, pieces } = this.weights.get(name) as Weight;
      const copy = new Uint8Array(bytes);
      for (const [index, { buffer }] of pieces.entries()) {
        const start = index * pieceBytes;
        const take = (data: Uint8Array): void => copy.set(data, start);
        await this.gpu.perform([{ buffer, bytes: Math.min(pieceBytes, bytes - start), take }]);
      }
      const room = runtime.take(c.dn_wasm_restore_weight(model, name, result, error));
      if (room) runtime.heap.bytes.set(copy, room);
    }
  }

  /** The pieces are as `dn_piece_count` has them. */
  private add(name: number, bytes: number): Weight {
    const { bindingBytes, buffers } = this.gpu;
    const size = wholeWords(bytes);
    const pieceBytes = size <= bindingBytes ? size : 2 ** (31 - Math.clz32(bindingBytes));
    const weight: Weight = { bytes, pieceBytes, pieces: [], written: 0, tail: new Uint8Array() };
    this.weights.set(name, weight);
    for (let start = 0; start < size; start += pieceBytes) {
      const held = buffers.take(Math.min(pieceBytes, size - start), true);
      this.buffers.set(name + weight.pieces.length, held);
      weight.pieces.push(held);
    }
    return weight;
  }

  private remove(name: number): void {
    for (const [index, held] of this.weights.get(name)?.pieces.entries() ?? []) {
      this.buffers.delete(name + index);
      this.gpu.buffers.letGo(held);
    }
    this.weights.delete(name);
  }

  private write(weight: Weight, data: Uint8Array): void {
    scratch ??= new Uint8Array(COPY_BYTES);
    const { bytes, pieceBytes, pieces } = weight;
    for (let rest = data; rest.length; ) {
      const { written, tail } = weight;
      const offset = written % pieceBytes;
      const part = rest.subarray(0, Math.min(COPY_BYTES, pieceBytes - offset) - tail.length);
      const filled = tail.length + part.length;
      const size = written + filled === bytes ? wholeWords(filled) : filled - (filled % 4);
      scratch.set(tail);
      scratch.set(part, tail.length);
      scratch.fill(0, filled, size);
      const { buffer } = pieces[Math.floor(written / pieceBytes)] as Held;
      if (size) this.gpu.device.queue.writeBuffer(buffer, offset, scratch, 0, size);
      weight.written += size;
      weight.tail = scratch.slice(size, filled);
      rest = rest.subarray(part.length);
    }
  }
}
