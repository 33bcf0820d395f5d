// Runs sessions side by side on the pool's workers, over the one copy of their weights. src/wasm/lanes.c says how.
import { ERROR, type Pointer, type ThreadedExports } from '../wasm/abi.js';
import type { PoolWorker } from '../wasm/pool.js';
import type { Runtime } from '../wasm/runtime.js';
import type { Lane } from '../wasm/slices.js';
import { wrapExports } from '../wasm/traps.js';
import type { Outcome, WorkerAnswer } from '../wasm/worker.js';

/** A runtime's `dn_lanes`, its exports without the lock, and a `dn_error` for each lane. */
interface Lanes {
  pointer: Pointer;
  c: ThreadedExports;
  errors: Pointer;
}

const byRuntime = new Map<number, Lanes>();
const drivers: Driver[] = [];

/** A worker. It drives the lane with its number in every memory. */
class Driver {
  sessionCount = 0;
  /** For each slice that it has been sent, oldest first. */
  private readonly waiting: ((outcome: Outcome) => void)[] = [];

  constructor(
    private readonly worker: PoolWorker,
    readonly lane: number,
  ) {
    worker.onMessage = (answer: WorkerAnswer) => {
      if ('thread' in answer) return drivers[(lane + answer.thread) % drivers.length]?.help(answer.id, lane);
      this.waiting.shift()?.(answer);
      if (!this.waiting.length) this.excuse(false);
    };
  }

  async run(id: number, ...[slice, hear]: Parameters<Lane['run']>): Promise<boolean> {
    const { pointer, errors } = byRuntime.get(id) as Lanes;
    const { lane } = this;
    this.excuse(true);
    this.worker.post({ id, lanes: pointer, lane, run: { slice, error: errors + lane * ERROR.size } });
    const { hasEnded = false, failure, told } = await new Promise<Outcome>((settle) => this.waiting.push(settle));
    for (const [label, time] of told) hear?.(label, time - performance.timeOrigin);
    if (failure) throw new Error(failure);
    return hasEnded;
  }

  private help(id: number, lane: number): void {
    const lanes = byRuntime.get(id);
    if (lanes) this.worker.post({ id, lanes: lanes.pointer, lane });
  }

  private excuse(excused: boolean): void {
    for (const { c, pointer } of byRuntime.values()) c.dn_wasm_excuse(pointer, this.lane, excused);
  }
}

/** From here on, each of the runtime's calls into the core takes the lock. */
function openLanes(runtime: Runtime): Lanes {
  const c = runtime.c as ThreadedExports;
  const errors = runtime.allocate(drivers.length * ERROR.size);
  const pointer = runtime.take(c.dn_wasm_lanes_create(runtime.engine, drivers.length, runtime.result, runtime.error));
  const locking = wrapExports(c, (call) => (...args) => {
    c.dn_wasm_lock(pointer);
    const result = call(...args);
    c.dn_wasm_unlock(pointer);
    return result;
  });
  Object.assign(runtime, { c: locking });
  runtime.onClose = () => byRuntime.delete(runtime.id);
  byRuntime.set(runtime.id, { pointer, c, errors });
  return { pointer, c, errors };
}

/** Gives a new session to the worker that has the fewest, if there are workers. */
export function assignLane(runtime: Runtime, session: Pointer): Lane | undefined {
  const { id, workers } = runtime;
  if (!workers.length) return undefined;
  if (!drivers.length) drivers.push(...workers.map((worker, lane) => new Driver(worker, lane)));
  const { pointer } = byRuntime.get(id) ?? openLanes(runtime);
  const driver = drivers.reduce((best, other) => (other.sessionCount < best.sessionCount ? other : best));
  (runtime.c as ThreadedExports).dn_wasm_use_lane(pointer, driver.lane, session);
  driver.sessionCount++;
  return { run: (slice, hear) => driver.run(id, slice, hear), leave: () => driver.sessionCount-- };
}
