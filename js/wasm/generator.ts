// Owns one `dn_generator`.
import type { GpuRunner } from '../gpu/runner.js';
import type { Pointer } from './abi.js';
import type { Runtime } from './runtime.js';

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

  /** `beforeEach` precedes each call into the core. */
  async next(runner: GpuRunner | undefined, beforeEach: () => void): Promise<number> {
    const { runtime } = this;
    let token = 0;
    const call = (): number => {
      beforeEach();
      const status = runtime.c.dn_wasm_generator_next(this.generator, runtime.result, runtime.error);
      token = runtime.word(runtime.result);
      return status;
    };
    if (runner) await runner.drive(call, call);
    else runtime.check(call());
    return token;
  }

  release(): void {
    this.runtime.c.dn_wasm_generator_release(this.generator);
  }
}
