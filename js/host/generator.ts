// Owns one `dn_generator`.
import type { GpuRunner } from '../gpu/runner.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import { type BeforeEach, type Executor, runSlice, runSlices } from '../wasm/slices.js';

/** As `dn_sampling`. */
export interface Sampling {
  temperature: number;
  topK: number;
  topP: number;
  seed: number;
}

/** The tokens of one call of `generate`, one at a time. */
export interface Generation {
  next(): Promise<number>;
  release(): Promise<void>;
}

export class Generator {
  private readonly generator: Pointer;

  /** `slots` has the model's inputs, then the prompt. */
  constructor(
    private readonly runtime: Runtime,
    session: Pointer,
    slots: Pointer,
    { temperature, topK, topP, seed }: Sampling,
  ) {
    const { c, result, error } = runtime;
    this.generator = runtime.take(
      c.dn_wasm_generator_create(session, slots, temperature, topK, topP, seed, result, error),
    );
  }

  async next(runner: GpuRunner | undefined, executor: Executor | undefined, beforeEach: BeforeEach): Promise<number> {
    const { runtime } = this;
    const step = { generator: this.generator, token: runtime.allocate(4) };
    const call = (): number => {
      beforeEach(false);
      return runSlice(runtime.c, step, runtime.error);
    };
    try {
      await (runner ? runner.drive(call, call) : runSlices(runtime, executor, step, beforeEach));
      return runtime.word(step.token);
    } finally {
      runtime.c.free(step.token);
    }
  }

  release(): void {
    this.runtime.c.dn_wasm_generator_release(this.generator);
  }
}
