// The WebAssembly memories. Small models pool one, and a large model has its own, since a memory never shrinks
// and holds 4 GiB at most. One that falls out of use waits a little for the next load, and is then dropped.
import type { MemoryUsage } from '../open.js';
import { promptCollection } from '../platform.js';
import type { Language } from './builds.js';
import { type Host, Runtime, startHost } from './runtime.js';

const IDLE_MS = 2000;
/** A spare memory is not used for a model that would leave it more than half empty, give or take this. */
const SLACK_BYTES = 64 << 20;

export type Usage = Omit<MemoryUsage, 'gpuBytes'>;

const leases = new Set<Lease>();
const hosts: { [language in Language]?: Promise<Host> } = {};
const pooled: { [language in Language]?: Promise<Lease> } = {};

/** A runtime, and the count of those who use it. */
export class Lease {
  private users = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    readonly runtime: Runtime,
    readonly language: Language,
    private readonly isPooled: boolean,
  ) {
    leases.add(this);
  }

  get isSpare(): boolean {
    return !this.users && !this.isPooled;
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
    if (this.isPooled) delete pooled[this.language];
    this.runtime.close();
    promptCollection();
  }
}

/** Settings are read when the first session starts; a failed start is tried again. */
export function startEngine(language: Language): Promise<Host> {
  hosts[language] ??= startHost(language).catch((error) => {
    delete hosts[language];
    throw error;
  });
  return hosts[language];
}

const createLease = async (language: Language, isPooled: boolean): Promise<Lease> =>
  new Lease(await Runtime.create(await startEngine(language)), language, isPooled);

export async function leasePooledMemory(language: Language): Promise<Lease> {
  pooled[language] ??= createLease(language, true).catch((error) => {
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
  return createLease(language, false).then(
    (lease) => lease.retain(),
    () => leasePooledMemory(language),
  );
}

export function usage(): Usage {
  const total = { cpuBytes: 0, reservedBytes: 0 };
  for (const { runtime } of leases) {
    total.cpuBytes += runtime.c.dn_wasm_bytes_in_use(runtime.engine) >>> 0;
    total.reservedBytes += runtime.heap.buffer.byteLength;
  }
  return total;
}
