// Writes the `dn_request` that tells the core what a run is asked for.
import { type Pointer, REQUEST } from './abi.js';
import type { Runtime } from './runtime.js';

/** As `dn_fetch`. */
const [FETCH_ALL, FETCH_NOTHING, FETCH_STREAM] = [0, 1, 3];

export interface Request {
  /** For each output of the model, whether it is wanted. */
  fetched: readonly boolean[];
  /** Likewise whether it is written in parts. */
  streamed?: readonly boolean[];
  takesCacheViews: boolean;
}

/** The caller frees it after the run. The feeds that are on the CPU are the run's own copies, so it may overwrite them. */
export function writeRequest(runtime: Runtime, { fetched, streamed, takesCacheViews }: Request): Pointer {
  const request = runtime.allocate(REQUEST.size + fetched.length);
  const { bytes, words } = runtime.heap;
  words[(request + REQUEST.fetches) >>> 2] = request + REQUEST.size;
  bytes[request + REQUEST.takesCacheViews] = Number(takesCacheViews);
  bytes[request + REQUEST.donatesInputs] = 1;
  bytes.set(
    fetched.map((isFetched, i) => (streamed?.[i] ? FETCH_STREAM : isFetched ? FETCH_ALL : FETCH_NOTHING)),
    request + REQUEST.size,
  );
  return request;
}
