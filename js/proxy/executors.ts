// Runs sessions side by side on the pool's workers, over the one copy of their weights. src/wasm/executors.c says how.
import type { Thread } from '../base/threads.js';
import { ERROR, type Pointer, type ThreadedExports } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { Executor } from '../wasm/slices.js';
import type { ExecutorWork, Outcome, WorkerAnswer } from '../wasm/worker.js';

/** A runtime's `dn_executors`, its exports without the lock, and a `dn_error` for each executor. */
interface ExecutorState {
  pointer: Pointer;
  c: ThreadedExports;
  errors: Pointer;
}

const byRuntime = new Map<number, ExecutorState>();
const executors: PoolExecutor[] = [];

/** A worker. It is the executor with its index in every memory. */
class PoolExecutor {
  sessionCount = 0;
  /** For each slice that it has been sent, oldest first. */
  private readonly waiting: ((outcome: Outcome) => void)[] = [];

  constructor(
    private readonly worker: Thread,
    readonly index: number,
  ) {
    worker.onMessage = (answer: WorkerAnswer) => {
      if ('thread' in answer) return executors[(index + answer.thread) % executors.length]?.help(answer.id, index);
      this.waiting.shift()?.(answer);
      if (!this.waiting.length) this.excuse(false);
    };
  }

  async run(id: number, ...[slice, hear]: Parameters<Executor['run']>): Promise<boolean> {
    const { pointer, errors } = byRuntime.get(id) as ExecutorState;
    const { index } = this;
    this.excuse(true);
    this.post({ id, executors: pointer, executor: index, run: { slice, error: errors + index * ERROR.size } });
    const { hasEnded = false, failure, told } = await new Promise<Outcome>((settle) => this.waiting.push(settle));
    for (const [label, time] of told) hear?.(label, time - performance.timeOrigin);
    if (failure) throw new Error(failure);
    return hasEnded;
  }

  private help(id: number, executor: number): void {
    const state = byRuntime.get(id);
    if (state) this.post({ id, executors: state.pointer, executor });
  }

  private post(work: ExecutorWork): void {
    this.worker.post(work);
  }

  private excuse(excused: boolean): void {
    for (const { c, pointer } of byRuntime.values()) c.dn_wasm_excuse(pointer, this.index, excused);
  }
}

/** From here on, each of the runtime's calls into the core takes the lock. */
function openExecutors(runtime: Runtime): ExecutorState {
  const c = runtime.c as ThreadedExports;
  const errors = runtime.allocate(executors.length * ERROR.size);
  const pointer = runtime.take(
    c.dn_wasm_executors_create(runtime.engine, executors.length, runtime.result, runtime.error),
  );
  runtime.wrap((call) => (...args) => {
    c.dn_wasm_lock(pointer);
    const result = call(...args);
    c.dn_wasm_unlock(pointer);
    return result;
  });
  runtime.onClose = () => byRuntime.delete(runtime.id);
  byRuntime.set(runtime.id, { pointer, c, errors });
  return { pointer, c, errors };
}

/** Gives a new session to the worker that has the fewest, if there are workers. */
export function assignExecutor(runtime: Runtime, session: Pointer): Executor | undefined {
  const { id, workers } = runtime;
  if (!workers.length) return undefined;
  if (!executors.length) executors.push(...workers.map((worker, index) => new PoolExecutor(worker, index)));
  const { pointer } = byRuntime.get(id) ?? openExecutors(runtime);
  const idlest = executors.reduce((best, other) => (other.sessionCount < best.sessionCount ? other : best));
  (runtime.c as ThreadedExports).dn_wasm_use_executor(pointer, idlest.index, session);
  idlest.sessionCount++;
  return { run: (slice, hear) => idlest.run(id, slice, hear), leave: () => idlest.sessionCount-- };
}
