// A device's buffers, or a WebGL context's textures, pooled by size.

/** From GPUBufferUsage, which is not a global in Node. */
export const USAGE = {
  mapRead: 1,
  mapWrite: 2,
  copySource: 4,
  copyTarget: 8,
  uniform: 64,
  storage: 128,
  queryResolve: 512,
} as const;

/** Up to here sizes double, so that a growing cache seldom needs a new buffer. Beyond, an eighth may be spare. */
const DOUBLING_BYTES = 1 << 18;
/** A free buffer is destroyed once this many lists of commands have had no use for it. */
const IDLE_PLAYS = 64;

export interface Resource {
  destroy(): void;
}

/** A buffer, or the start of one, as shaders bind it. */
export interface Held<Buffer = GPUBuffer> {
  readonly buffer: Buffer;
  readonly size: number;
}

interface Pooled<Buffer> extends Held<Buffer> {
  readonly serial: number;
  holders: number;
  freedAt: number;
  /** It was made for work that failed, so it may be invalid. */
  suspect: boolean;
}

let allBytes = 0;

/** The size of the buffers of every pool. */
export const pooledBytes = (): number => allBytes;

/** A stretch of a buffer, to bring to the CPU. What `take` is given lasts only for the call. */
export interface Read {
  buffer: GPUBuffer;
  offset?: number;
  bytes: number;
  take(bytes: Uint8Array): void;
  /** Is called while the GPU works. */
  getReady?(): void;
}

export class BufferPool<Buffer extends Resource = GPUBuffer> {
  /** The size of all its buffers, in use or free. */
  bytes = 0;
  /** By size, oldest last. Taking the oldest gives each run the same buffers, so its bind groups stay cached. */
  private readonly free = new Map<number, Pooled<Buffer>[]>();
  private readonly owned = new WeakMap<Buffer, Pooled<Buffer>>();
  private fresh: Pooled<Buffer>[] = [];
  private serial = 0;
  private clock = 0;
  /** The pool does not refer to a buffer in use, so one that its tensor's owner has forgotten is collected. */
  private readonly forgotten = new FinalizationRegistry<number>((size) => this.count(-size));

  constructor(
    private readonly make: (size: number) => Buffer,
    private readonly largest: number,
  ) {}

  /** One that `stays` for long is not rounded up for the sake of reuse. */
  take(bytes: number, stays = false): Held<Buffer> {
    const power = 2 ** (32 - Math.clz32(Math.max(bytes, 256) - 1));
    const step = stays ? 256 : power <= DOUBLING_BYTES ? power : power / 16;
    const size = Math.max(Math.min(Math.ceil(bytes / step) * step, this.largest), bytes);
    const pooled = this.free.get(size)?.pop() ?? this.create(size);
    pooled.holders = 1;
    return pooled;
  }

  /** Adds a holder, if the buffer is one of the pool's and in use. */
  share(buffer: Buffer): Held<Buffer> | undefined {
    const pooled = this.owned.get(buffer);
    if (!pooled?.holders) return undefined;
    pooled.holders++;
    return pooled;
  }

  /** Drops a holder. It ignores what is not the pool's. */
  letGo(held: Held<Buffer>): void {
    const pooled = this.owned.get(held.buffer);
    if (pooled !== held || --pooled.holders) return;
    const list = this.free.get(pooled.size) ?? [];
    let place = list.length;
    while (place && (list[place - 1] as Pooled<Buffer>).serial < pooled.serial) place--;
    list.splice(place, 0, pooled);
    this.free.set(pooled.size, list);
    pooled.freedAt = this.clock;
    if (pooled.suspect) this.destroyFree(({ suspect }) => suspect);
  }

  /** Ends a stretch of work, after its submit. The result is to be called if that work fails. */
  endPlay(): () => void {
    if (++this.clock % IDLE_PLAYS === 0) this.destroyFree(({ freedAt }) => this.clock - freedAt > IDLE_PLAYS);
    const { fresh } = this;
    this.fresh = [];
    return () => {
      for (const pooled of fresh) pooled.suspect = true;
      this.destroyFree();
    };
  }

  destroyFree(picks: (pooled: Pooled<Buffer>) => boolean = () => true): void {
    for (const [size, list] of this.free) {
      for (const pooled of list.filter(picks)) {
        pooled.buffer.destroy();
        this.forgotten.unregister(pooled);
        this.count(-size);
      }
      const kept = list.filter((pooled) => !picks(pooled));
      if (kept.length) this.free.set(size, kept);
      else this.free.delete(size);
    }
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    allBytes += bytes;
  }

  private create(size: number): Pooled<Buffer> {
    const buffer = this.make(size);
    const pooled = { buffer, size, serial: this.serial++, holders: 0, freedAt: 0, suspect: false };
    this.owned.set(buffer, pooled);
    this.fresh.push(pooled);
    this.count(size);
    this.forgotten.register(buffer, size, pooled);
    return pooled;
  }
}
