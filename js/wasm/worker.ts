// The script of a pool worker: it lends its thread to the engines that it has been attached to.
import { announceStart, parentPort } from '../base/parent.js';
import { promptCollection } from '../base/platform.js';
import { ERROR, imports, PAUSED, PENDING, type Pointer, stringAt, type ThreadedExports } from './abi.js';
import type { Attachment } from './runtime.js';
import { type SideModule, sideImports } from './side-module.js';
import { runSlice, type Slice } from './slices.js';

type Attached = Attachment & { c: ThreadedExports };

/** Asks for help with an executor's kernels or, with a slice, has the worker run that on its own executor. */
export interface ExecutorWork {
  id: number;
  executors: Pointer;
  executor: number;
  run?: { slice: Slice; error: Pointer };
}

/** A number wakes the worker for the attachment with that id, and an id with no side module ends that attachment. */
type WorkerMessage = Attachment | ExecutorWork | { id: number; side?: SideModule } | number;

/** How a slice went. `told` has the core's texts, with their times since 1970. */
export interface Outcome {
  hasEnded?: boolean;
  failure?: string;
  told: [string, number][];
}

/** An outcome for each slice. In a slice it may ask for one of its executor's threads. */
export type WorkerAnswer = Outcome | { id: number; thread: number };

const port = parentPort();
const answer = (message: WorkerAnswer): void => port.postMessage(message);
const attachments = new Map<number, Attached>();
/** Hears the core's texts during a slice. */
let hear: (text: string) => void;

function attach(attachment: Attachment): void {
  const { id, module, memory, stackTop } = attachment;
  const wake = (thread: number): void => answer({ id, thread });
  const tell = (text: Pointer): void => hear(stringAt(new Uint8Array(memory.buffer), text));
  const c = new WebAssembly.Instance(module, imports(memory, wake, tell)).exports as unknown as ThreadedExports;
  c.__stack_pointer.value = stackTop;
  attachments.set(id, { ...attachment, c });
}

function runOnExecutor({ id, executors }: ExecutorWork, slice: Slice, error: Pointer): Outcome {
  const attachment = attachments.get(id);
  const told: Outcome['told'] = [];
  if (!attachment) return { failure: 'a worker could not open the memory', told };
  const { c, memory } = attachment;
  hear = (text) => {
    told.push([text, performance.timeOrigin + performance.now()]);
    c.dn_wasm_note_progress(executors);
  };
  c.dn_wasm_lock(executors);
  const status = runSlice(c, slice, error);
  c.dn_wasm_unlock(executors);
  if (!status || status === PAUSED || status === PENDING) return { hasEnded: !status, told };
  return { failure: stringAt(new Uint8Array(memory.buffer), error + ERROR.message), told };
}

function obey(message: WorkerMessage, known: Attached | undefined): void {
  if (typeof message === 'number') {
    known?.c.dn_engine_serve(known.engine, known.worker);
  } else if ('memory' in message) {
    try {
      attach(message);
    } catch {
      // Other threads do the share of a worker that has no room for an instance.
    }
  } else if ('side' in message && message.side) {
    const core = known?.c as unknown as WebAssembly.Exports;
    if (known) new WebAssembly.Instance(message.side.module, sideImports(message.side, core, known.memory));
  } else if (!('executors' in message)) {
    attachments.delete(message.id);
    promptCollection();
  } else if (message.run) {
    answer(runOnExecutor(message, message.run.slice, message.run.error));
  } else {
    known?.c.dn_wasm_help(message.executors, message.executor, known.worker - 1);
  }
}

port.onmessage = ({ data }: MessageEvent<WorkerMessage>) => {
  const known = attachments.get(typeof data === 'number' ? data : data.id);
  try {
    obey(data, known);
  } catch (trap) {
    // The caller may be spinning or blocked, and deaf to events. The error gets this worker ended, so it takes up no more work.
    known?.c.dn_wasm_report_trap(known.engine);
    port.onmessage = null;
    throw trap;
  }
};
announceStart();
