// Carries a caller's inputs into the core, as a block with a `dn_tensor *` in each slot.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import { failure } from '../base/platform.js';
import { quoted } from '../base/text.js';
import { forbidAliases } from '../gpu/kv-cache.js';
import { type GpuRunner, isOnGpu } from '../gpu/runner.js';
import type { Pointer } from '../wasm/abi.js';
import { checkFixedAxes, type Port } from '../wasm/ports.js';
import type { Runtime } from '../wasm/runtime.js';
import { declareTensor } from '../wasm/tensors.js';
import { writeValue } from '../wasm/values.js';
import { isReader } from './tiles.js';

export class Feeder {
  private readonly index: Map<string, number>;

  /** A block has a slot for each input, then `spare` more. */
  constructor(
    private readonly runtime: Runtime,
    private readonly inputs: readonly Port[],
    private readonly spare: number,
  ) {
    this.index = new Map(inputs.map(({ name }, index) => [name, index]));
  }

  /** A missing input keeps its null slot, which the core reports. `extras` fill the spare slots, in order. */
  take(feeds: InferenceSession.FeedsType, runner?: GpuRunner, extras?: Record<string, Tensor | undefined>): Pointer {
    const bytes = 4 * (this.inputs.length + this.spare);
    const slots = this.runtime.allocate(bytes);
    this.runtime.heap.bytes.fill(0, slots, slots + bytes);
    try {
      runner?.forgetFeeds();
      if (runner) forbidAliases(feeds);
      for (const name in feeds) {
        if (feeds[name] !== undefined) this.write(slots, this.indexOf(name), feeds[name], runner, `input "${name}"`);
      }
      let index = this.inputs.length;
      for (const name in extras) {
        if (extras[name] !== undefined) this.write(slots, index, extras[name], runner, `the ${name}`);
        index++;
      }
      return slots;
    } catch (error) {
      this.free(slots);
      throw error;
    }
  }

  free(slots: Pointer): void {
    const { runtime } = this;
    const end = slots + 4 * (this.inputs.length + this.spare);
    for (let slot = slots; slot < end; slot += 4) runtime.c.dn_tensor_release(runtime.word(slot));
    runtime.c.free(slots);
  }

  private indexOf(name: string): number {
    const index = this.index.get(name);
    if (index !== undefined) return index;
    const names = this.inputs.filter(({ optional }) => !optional).map((input) => input.name);
    throw new Error(`the model has no input ${quoted(name)}; its inputs are ${quoted(names)}`);
  }

  private write(slots: Pointer, index: number, feed: Tensor, runner: GpuRunner | undefined, what: string): void {
    try {
      const port = this.inputs[index];
      const tensor =
        runner && isOnGpu(feed)
          ? runner.borrow(feed)
          : isReader(feed)
            ? declareTensor(this.runtime, feed)
            : writeValue(this.runtime, feed, port);
      this.runtime.heap.words[(slots >>> 2) + index] = tensor;
      if (port && feed?.dims) checkFixedAxes(port, feed);
    } catch (cause) {
      throw failure(what, cause);
    }
  }
}
