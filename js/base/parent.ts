// A worker's end of a `Thread`.
import { node } from './platform.js';

/** A browser's worker has this name, unless it is watched. Then its name is that of a Web Lock for it to hold. */
export const UNWATCHED = 'dunlin';

export const parentPort = (): MessagePort =>
  (node?.getBuiltinModule('node:worker_threads').parentPort ?? self) as unknown as MessagePort;

/** The first message is the name of the lock that the worker now holds for life, or null. */
export function announceStart(): void {
  const announce = (lock: string | null): void => parentPort().postMessage(lock);
  if (node || self.name === UNWATCHED || !navigator.locks) announce(null);
  else navigator.locks.request(self.name, () => new Promise(() => announce(self.name))).catch(() => announce(null));
}
