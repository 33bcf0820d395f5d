// The script of a pool worker: it lends its thread to the engines that it has been attached to.
import { node, promptCollection } from '../platform.js';
import { imports, type Pointer, type WorkerExports } from './abi.js';

export interface Attachment {
  id: number;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  engine: Pointer;
  worker: number;
  stackTop: Pointer;
}

/** A number wakes the worker for the attachment with that id, and the id alone ends that attachment. */
export type WorkerMessage = Attachment | { id: number } | number;

const port = (node?.getBuiltinModule('node:worker_threads').parentPort ?? self) as unknown as MessagePort;
const servers = new Map<number, () => void>();

function attach({ id, module, memory, engine, worker, stackTop }: Attachment): void {
  const neverCalled = (): void => {};
  const exports = new WebAssembly.Instance(module, imports(memory, neverCalled, neverCalled))
    .exports as unknown as WorkerExports;
  exports.__stack_pointer.value = stackTop;
  servers.set(id, () => exports.dn_engine_serve(engine, worker));
}

// The worker answers once when it has started, and once to each attachment.
port.onmessage = ({ data }: MessageEvent<WorkerMessage>) => {
  if (typeof data === 'number') return servers.get(data)?.();
  if (!('memory' in data)) {
    servers.delete(data.id);
    return promptCollection();
  }
  attach(data);
  port.postMessage(null);
};
port.postMessage(null);
