// A call that traps, or gives up on a worker, leaves the core half way, and perhaps a worker still writing. So a memory
// with threads is never entered again after one: its calls fail at once, and none can wait on that worker.
import { failure } from '../base/platform.js';

/** Callers free what they hold whatever has happened, and the memory will go as a whole. */
const ONLY_FREES = /^free$|_(release|abandon)$/;

type Call = (...args: unknown[]) => unknown;
export type Wrap = (call: Call, name: string) => Call;

/** The same exports, with `wrap` applied to each function. */
export function wrapExports<Exports extends object>(c: Exports, wrap: Wrap): Exports {
  const functions = Object.entries(c).filter(([, call]) => typeof call === 'function');
  return Object.fromEntries(functions.map(([name, call]) => [name, wrap(call, name)])) as Exports;
}

/** `failed` hears once of the error that all calls throw from then on. */
export function stopAtFirstTrap(failed: (error: Error) => void): Wrap {
  let error: Error | undefined;
  return (call, name) =>
    (...args) => {
      if (error && ONLY_FREES.test(name)) return undefined;
      if (error) throw error;
      try {
        return call(...args);
      } catch (cause) {
        error = failure("the model's memory is lost, and its sessions must be created again", cause);
        failed(error);
        throw error;
      }
    };
}
