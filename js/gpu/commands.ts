// What playing the core's lists of commands takes on any GPU. src/gpu/queue.h describes them.
import type { Lap } from '../base/profile.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { BufferPool, Held, Read, Resource } from './buffers.js';
import type { ShaderCache } from './shaders.js';
import type { WeightStore } from './weights.js';

export const [CREATE, BORROW, FORGET, WRITE, READ, COMPILE, DISPATCH, LABEL, DRAW, SUBMIT, TRIM] = [
  0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
];
const LENGTH_SHIFT = 8;

/** A shader that did not compile. A driver may only have been short of memory, so its next use tries again. */
class Uncompiled<Shader> {
  constructor(
    readonly error: unknown,
    readonly retry: () => Promise<Shader | Uncompiled<Shader>>,
  ) {}
}

export abstract class CommandPlayer<Buffer extends Resource = Resource, Shader extends object = object> {
  /** If set, the work is timed into it. A labelled kernel has a lap of its own. */
  laps: Lap[] | undefined;
  /** Has the buffers that the commands name and do not create. */
  weights: WeightStore | undefined;

  protected readonly buffers = new Map<number, Held<Buffer>>();
  /** The list has several submits. `perform` must then wait for the GPU's last, since the core is told the time. */
  protected isCut = false;
  private readonly shaders = new Map<number, Shader>();
  private readonly uncompiled = new Map<number, Uncompiled<Shader>>();

  constructor(
    protected readonly runtime: Runtime,
    private readonly core: Pointer,
    private readonly shared: { buffers: BufferPool<Buffer>; shaders: ShaderCache<Shader> },
  ) {}

  buffer(name: number): Held<Buffer> {
    return (this.buffers.get(name) ?? this.weights?.buffer(name)) as Held<Buffer>;
  }

  /** Plays what the core has queued, and waits for its reads and for those that `alsoRead` then gives. */
  async play(alsoRead?: () => Read[]): Promise<void> {
    await (await this.submit(alsoRead)).played;
  }

  /** The same, but it resolves as soon as the GPU has the list. The next may then be submitted. */
  async submit(alsoRead?: () => Read[]): Promise<{ played: Promise<void> }> {
    const { runtime } = this;
    const { result } = runtime;
    runtime.c.dn_wasm_commands(this.core, result);
    const [first, list] = [runtime.word(result) >>> 2, runtime.word(result + 8)];
    const words = runtime.heap.words.slice(first, first + runtime.word(result + 4));
    const compiling = this.compile(words);
    if (this.uncompiled.size) await this.compileAgain(words);
    const shaders = compiling.length ? await Promise.all(compiling) : [];
    return { played: this.playList(list, () => this.obeyAll(words, shaders), alsoRead) };
  }

  forgetAll(): void {
    for (const name of this.buffers.keys()) this.forget(name);
    this.shaders.clear();
    this.uncompiled.clear();
  }

  /** Calls `obeyAll` at once, and waits for the GPU. */
  protected abstract perform(obeyAll: () => void, alsoRead?: () => Read[]): Promise<void>;

  /** The command's arguments are the words after `at` and before `end`. */
  protected abstract obey(command: number, words: Uint32Array, at: number, end: number): void;

  protected trim(): void {
    this.shared.buffers.destroyFree();
  }

  protected shader(name: number): Shader {
    const shader = this.shaders.get(name);
    if (!shader) throw this.uncompiled.get(name)?.error;
    return shader;
  }

  private async playList(list: Pointer, obeyAll: () => void, alsoRead?: () => Read[]): Promise<void> {
    const { c, error } = this.runtime;
    try {
      const start = performance.now();
      this.isCut = false;
      const performing = this.perform(obeyAll, alsoRead);
      const { isCut } = this;
      await performing;
      if (isCut) c.dn_wasm_timed(this.core, list, performance.now() - start);
    } catch (cause) {
      c.dn_wasm_played(list, true, error);
      throw (await this.weights?.takeFailure()) ?? cause;
    }
    this.runtime.check(c.dn_wasm_played(list, false, error));
  }

  private forget(name: number): void {
    const held = this.buffers.get(name);
    if (!held) return void (this.shaders.delete(name) || this.uncompiled.delete(name));
    this.buffers.delete(name);
    this.shared.buffers.letGo(held);
  }

  private name(name: number, shader: Shader | Uncompiled<Shader>): void {
    this.uncompiled.delete(name);
    if (shader instanceof Uncompiled) this.uncompiled.set(name, shader);
    else this.shaders.set(name, shader);
  }

  /** Starts every new shader at once. */
  private compile(words: Uint32Array): Promise<Shader | Uncompiled<Shader>>[] {
    const shaders: Promise<Shader | Uncompiled<Shader>>[] = [];
    for (let at = 0; at < words.length; at += (words[at] as number) >>> LENGTH_SHIFT) {
      if (((words[at] as number) & 0xff) !== COMPILE) continue;
      const [text = 0, count = 0, written = 0, parameterBytes = 0] = words.subarray(at + 2);
      const code = this.runtime.string(text);
      const attempt = (): Promise<Shader | Uncompiled<Shader>> =>
        this.shared.shaders.get(code, count, written, parameterBytes).catch((error) => new Uncompiled(error, attempt));
      shaders.push(attempt());
    }
    return shaders;
  }

  /** Retries the failed shaders that the list uses. */
  private async compileAgain(words: Uint32Array): Promise<void> {
    const used = new Set<number>();
    for (let at = 0; at < words.length; at += (words[at] as number) >>> LENGTH_SHIFT) {
      const command = (words[at] as number) & 0xff;
      if (command === DISPATCH || command === DRAW) used.add(words[at + 1] as number);
    }
    const wanted = [...this.uncompiled].filter(([name]) => used.has(name));
    await Promise.all(wanted.map(async ([name, { retry }]) => this.name(name, await retry())));
  }

  /** After a failure it still goes to the end, so that the names stay as the core believes. */
  private obeyAll(words: Uint32Array, shaders: (Shader | Uncompiled<Shader>)[]): void {
    const errors: unknown[] = [];
    shaders.reverse();
    for (let at = 0, end = 0; at < words.length; at = end) {
      end = at + ((words[at] as number) >>> LENGTH_SHIFT);
      const command = (words[at] as number) & 0xff;
      const name = words[at + 1] as number;
      this.isCut ||= command === SUBMIT;
      try {
        if (command === CREATE) this.buffers.set(name, this.shared.buffers.take(words[at + 2] as number));
        else if (command === FORGET) this.forget(name);
        else if (command === COMPILE) this.name(name, shaders.pop() as Shader | Uncompiled<Shader>);
        else if (command === TRIM) this.trim();
        else this.obey(command, words, at, end);
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length) throw errors[0];
  }
}
