// WebGL has no promises. What it knows changes only between tasks, so it has to be asked again and again.
import { nextTask } from '../base/platform.js';

/** For this long it does not sleep between questions. */
const EAGER_MS = 2;
/** After that it sleeps for this share of the time so far. */
const SLEEP_SHARE = 1 / 16;

/** It also ends when the context is lost. */
export async function until(gl: WebGL2RenderingContext, isDone: () => boolean): Promise<void> {
  const start = performance.now();
  do {
    // The task also keeps the timers from nesting, which would stretch each to 4 ms.
    await nextTask();
    const waited = performance.now() - start;
    if (waited > EAGER_MS) await new Promise((resume) => setTimeout(resume, Math.ceil(waited * SLEEP_SHARE)));
  } while (!gl.isContextLost() && !isDone());
}
