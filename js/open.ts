// From a source to a session's handler, and what is known of all sessions together.
import { acquireModel } from './load/jobs.js';
import { type Choice, chooseBackend } from './providers.js';
import type { Source } from './sources.js';
import type { SessionHandler } from './wasm/handler.js';
import { ownThread, type SessionOptions } from './wasm/home.js';
import type { Usage } from './wasm/memories.js';
import { checkOverrides } from './wasm/ports.js';

export async function openHandler(source: Source, options: SessionOptions): Promise<[SessionHandler, Choice]> {
  checkOverrides(options.freeDimensionOverrides ?? {});
  const choice = await chooseBackend(options);
  const shared = await acquireModel(choice.home, source, options);
  try {
    return [await shared.model.createSession(choice.gpu, options, () => shared.release()), choice];
  } catch (error) {
    await shared.release();
    throw error;
  }
}

/** The memory that all sessions hold at this moment. */
export function memoryUsage(): Promise<Usage> {
  return ownThread.usage();
}
