// A Loop may never end, and tiles may be many, so a run goes in slices. Between them its thread does other work, and may hear of a cancel.
import { nextTask } from '../base/platform.js';
import { type Exports, PAUSED, PENDING, type Pointer, type Status } from './abi.js';
import type { Runtime } from './runtime.js';

export const SLICE_MS = 16;

/** A `dn_session` and a run's slots and request, with `inputs` null once it has started; or one step of a `dn_generator`. */
export type Slice =
  { session: Pointer; inputs: Pointer; outputs: Pointer; request: Pointer } | { generator: Pointer; event: Pointer };

/** Gives PAUSED if there is more to do, or PENDING if that needs the answer to a call. */
export function runSlice(c: Exports, slice: Slice, error: Pointer): Status {
  if ('generator' in slice) return c.dn_wasm_generator_next(slice.generator, slice.event, error);
  const { session, inputs, outputs, request } = slice;
  let status = c.dn_wasm_advance(session, inputs, outputs, request, error);
  // The first tile ends a slice, so that the caller soon learns how many there are.
  if (status !== PAUSED || (inputs && c.dn_wasm_progress(session, true))) return status;
  for (
    const end = performance.now() + SLICE_MS;
    status === PAUSED && performance.now() < end && !c.dn_wasm_transfer(session);
  ) {
    status = c.dn_wasm_advance(session, 0, outputs, request, error);
  }
  return status;
}

export type Hear = (label: string, time?: number) => void;

/** A worker that runs a session's slices in place of the thread that owns the session. */
export interface Executor {
  /** Says whether the run has ended. `hear` is told of each kernel, and when. */
  run(slice: Slice, hear?: Hear): Promise<boolean>;
  leave(): void;
}

/** Gives undefined if the session waits on no call. */
export type AnswerCall = () => Promise<void> | undefined;

/** Precedes each call into the core, since other sessions run in between. It may throw to end the run. */
export interface BeforeEach {
  (isInLoop: boolean): void;
  answerCall?: AnswerCall;
}

/** Follows each pause. The run goes on when the result has settled. */
export type Serve = () => Promise<void> | undefined;

/** With no executor, the first slice runs before this returns. */
export async function runSlices(
  runtime: Runtime,
  executor: Executor | undefined,
  first: Slice,
  beforeEach: BeforeEach,
  serve?: Serve,
) {
  for (let slice = first, isInLoop = false; ; slice = { ...first, inputs: 0 }) {
    beforeEach(isInLoop);
    if (executor) {
      if (await executor.run(slice, runtime.listener)) return;
    } else {
      const status = runSlice(runtime.c, slice, runtime.error);
      if (status !== PAUSED && status !== PENDING) return runtime.check(status);
    }
    const answering = beforeEach.answerCall?.();
    isInLoop = !answering;
    await (answering ?? serve?.());
    if (isInLoop && !executor) await nextTask();
  }
}
