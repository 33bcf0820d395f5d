// The WebAssembly memories. Small models pool one, and a large model has its own, since a memory never shrinks
// and holds 4 GiB at most. One that falls out of use waits a little for the next load, and is then dropped.
import { promptCollection } from '../base/platform.js';
import type { Language } from './builds.js';
import { reportLoss } from './pool.js';
import type { Runtime } from './runtime.js';
import { startEngine } from './startup.js';

const IDLE_MS = 2000;
/** A spare memory is not used for a model that would leave it more than half empty, give or take this. */
const SLACK_BYTES = 64 << 20;

/** As in the public `MemoryUsage`. */
export interface Usage {
  cpuBytes: number;
  reservedBytes: number;
}

const leases = new Set<Lease>();
const pooled: { [language in Language]?: Promise<Lease> } = {};

/** A runtime, and the count of those who use it. */
export class Lease {
  private users = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    readonly runtime: Runtime,
    readonly language: Language,
    private isPooled: boolean,
  ) {
    leases.add(this);
    runtime.onLoss = (error) => {
      this.withdraw();
      reportLoss(error);
    };
  }

  get isSpare(): boolean {
    return !this.users && !this.isPooled && !this.runtime.isLost;
  }

  retain(): this {
    clearTimeout(this.timer);
    this.users++;
    return this;
  }

  release(): void {
    if (--this.users) return;
    this.timer = setTimeout(() => this.drop(), IDLE_MS);
    this.timer.unref?.();
  }

  drop(): void {
    clearTimeout(this.timer);
    leases.delete(this);
    this.withdraw();
    this.runtime.close();
    promptCollection();
  }

  /** The next small model gets a new memory. */
  private withdraw(): void {
    if (this.isPooled) delete pooled[this.language];
    this.isPooled = false;
  }
}

/** With no size, it is the pooled one. */
async function createLease(language: Language, modelBytes?: number): Promise<Lease> {
  const createRuntime = await startEngine[language]();
  return new Lease(await createRuntime(modelBytes ?? 0), language, modelBytes === undefined);
}

export async function leasePooledMemory(language: Language): Promise<Lease> {
  pooled[language] ??= createLease(language).catch((error) => {
    delete pooled[language];
    throw error;
  });
  return (await pooled[language]).retain();
}

export async function leaseOwnMemory(language: Language, bytes: number): Promise<Lease> {
  const spares = [...leases].filter((lease) => lease.isSpare && lease.language === language);
  const fitting = spares.find(({ runtime }) => runtime.heap.buffer.byteLength <= 2 * bytes + SLACK_BYTES);
  if (fitting) return fitting.retain();
  for (const spare of spares) spare.drop();
  // A page may have only so many memories. After that, the pooled one has to do.
  return createLease(language, bytes).then(
    (lease) => lease.retain(),
    () => leasePooledMemory(language),
  );
}

export function usage(): Usage {
  const total = { cpuBytes: 0, reservedBytes: 0 };
  for (const { runtime } of leases) {
    if (!runtime.isLost) total.cpuBytes += runtime.c.dn_wasm_bytes_in_use(runtime.engine) >>> 0;
    total.reservedBytes += runtime.heap.buffer.byteLength;
  }
  return total;
}
