// The script of a pool worker: it lends its thread to the engines that it has been attached to.
import { node, promptCollection } from '../platform.js';
import { ERROR, imports, PAUSED, type Pointer, stringAt, type ThreadedExports } from './abi.js';
import { runSlice, type Slice } from './slices.js';

interface Attachment {
  id: number;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  engine: Pointer;
  /** Counted from 1, since thread 0 is the caller's. */
  worker: number;
  stackTop: Pointer;
}

/** Asks for help with a lane's kernels or, with a slice, has the worker run that on its own lane. */
interface LaneWork {
  id: number;
  lanes: Pointer;
  lane: number;
  run?: { slice: Slice; error: Pointer };
}

/** A number wakes the worker for the attachment with that id, and the id alone ends that attachment. */
export type WorkerMessage = Attachment | LaneWork | { id: number } | number;

/** How a slice went. `told` has the core's texts, with their times since 1970. */
export interface Outcome {
  hasEnded?: boolean;
  failure?: string;
  told: [string, number][];
}

/** Null once it has started, then an outcome for each slice. In a slice it may ask for one of its lane's threads. */
export type WorkerAnswer = null | Outcome | { id: number; thread: number };

const port = (node?.getBuiltinModule('node:worker_threads').parentPort ?? self) as unknown as MessagePort;
const answer = (message: WorkerAnswer): void => port.postMessage(message);
const attachments = new Map<number, Attachment & { c: ThreadedExports }>();
let told: Outcome['told'] = [];

function attach(attachment: Attachment): void {
  const { id, module, memory, stackTop } = attachment;
  const wake = (thread: number): void => answer({ id, thread });
  const tell = (text: Pointer): void => {
    told.push([stringAt(new Uint8Array(memory.buffer), text), performance.timeOrigin + performance.now()]);
  };
  const c = new WebAssembly.Instance(module, imports(memory, wake, tell)).exports as unknown as ThreadedExports;
  c.__stack_pointer.value = stackTop;
  attachments.set(id, { ...attachment, c });
}

function runOnLane({ id, lanes, lane }: LaneWork, slice: Slice, error: Pointer): Outcome {
  const attachment = attachments.get(id);
  told = [];
  if (!attachment) return { failure: 'a worker could not open the memory', told };
  const { c, memory, stackTop } = attachment;
  try {
    c.dn_wasm_lock(lanes, lane + 1);
    const status = runSlice(c, slice, error);
    if (!status || status === PAUSED) return { hasEnded: !status, told };
    return { failure: stringAt(new Uint8Array(memory.buffer), error + ERROR.message), told };
  } catch (trap) {
    c.__stack_pointer.value = stackTop;
    return { failure: String(trap), told };
  } finally {
    c.dn_wasm_unlock(lanes, lane + 1);
  }
}

port.onmessage = ({ data }: MessageEvent<WorkerMessage>) => {
  const known = attachments.get(typeof data === 'number' ? data : data.id);
  if (typeof data === 'number') {
    known?.c.dn_engine_serve(known.engine, known.worker);
  } else if ('memory' in data) {
    try {
      attach(data);
    } catch {
      // Other threads do the share of a worker that has no room for an instance.
    }
  } else if (!('lanes' in data)) {
    attachments.delete(data.id);
    promptCollection();
  } else if (data.run) {
    answer(runOnLane(data, data.run.slice, data.run.error));
  } else {
    known?.c.dn_wasm_help(data.lanes, data.lane, known.worker - 1);
  }
};
answer(null);
