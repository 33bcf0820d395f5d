// The public class of a context. The core has its caches; this has a copy of its tokens.
import { checkKind } from '../base/checks.js';
import { classOf } from '../base/sources.js';
import type { Context } from '../host/generator.js';
import { InferenceSession } from './session.js';

/** Frees the contexts that were dropped without a release. */
const forgotten = new FinalizationRegistry<Context>((context) => context.release());

/** Keeps a session's caches between calls of `generate`, which then computes only the tokens that are new. */
export class GenerationContext {
  /** It is made when it is first needed. */
  private made: Context | undefined;
  private isReleased = false;
  private held: { tokens: ArrayLike<number>; count: number } = { tokens: [], count: 0 };

  constructor(readonly session: InferenceSession) {
    checkKind("a context's session", 'an InferenceSession', session instanceof InferenceSession);
  }

  /** A copy of the tokens whose caches it holds. The last token of a generation is not yet among them. */
  get tokens(): readonly number[] {
    const { tokens, count } = this.held;
    return Array.from({ length: count }, (_, index) => tokens[index] as number);
  }

  /** The context as a safetensors file. */
  async save(): Promise<ReturnType<Uint8Array['slice']>> {
    return new Uint8Array(await this.core().save());
  }

  /** Takes what `save` gave for the same model, on any back end. A failure changes nothing. */
  async restore(file: Uint8Array | ArrayBufferLike): Promise<void> {
    const kind = classOf(file);
    checkKind(
      'a saved context',
      'a Uint8Array or an ArrayBuffer',
      kind === 'Uint8Array' || kind?.endsWith('ArrayBuffer'),
    );
    const { buffer } = new Uint8Array(
      kind === 'Uint8Array' ? (file as Uint8Array) : new Uint8Array(file as ArrayBuffer),
    );
    const tokens = new Int32Array(await this.core().restore(buffer));
    this.hold(tokens, tokens.length);
  }

  /** Frees the caches, as releasing the session does. A second call does nothing. */
  async release(): Promise<void> {
    if (this.isReleased) return;
    this.hold([], 0);
    this.isReleased = true;
    forgotten.unregister(this);
    await this.made?.release();
  }

  /** @internal */
  core(): Context {
    if (this.isReleased) throw new Error('the context has been released');
    if (!this.made) {
      // biome-ignore lint/complexity/useLiteralKeys: it is private to callers
      this.made = this.session['handler'].createContext();
      forgotten.register(this, this.made, this);
    }
    return this.made;
  }

  /** @internal Notes that the core has the first `count` of these, which must not change. */
  hold(tokens: ArrayLike<number>, count: number): void {
    if (!this.isReleased) this.held = { tokens, count };
  }
}
