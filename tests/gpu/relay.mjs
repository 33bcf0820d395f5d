// Runs a native test of random graphs with its kernels on a GPU. tests/c/support/relay.c is the other end.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { launchChromium, openPage, ROOT, serve } from '../support/browser.mjs';
import { nodeGpu, WEBGPU_ARGS } from '../support/gpu.mjs';

export const PROGRAMS = ['test_random_graphs', 'test_heavy_kernels', 'test_scalar_ops'];
/** The random graphs scatter and sort, which WebGL leaves to the CPU. */
export const WEBGL_PROGRAMS = PROGRAMS.slice(1);

/** Resolves to a relay: `{ limits, play(message), close() }`. It has the default limits, unless `fullLimits`. */
export async function relayInNode({ fullLimits } = {}) {
  const { openRelay } = await import('../../build/relay-player.mjs');
  return { ...(await openRelay(await nodeGpu(), fullLimits)), close() {} };
}

/** Likewise, or with `webgl` on that. */
export async function relayInChromium({ fullLimits, webgl } = {}) {
  const [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
  const page = await openPage(browser, server.url);
  const limits = await page.evaluate(
    async ([fullLimits, webgl]) => {
      const { openRelay, openWebGlRelay } = await import('/build/relay-player.mjs');
      globalThis.relay = webgl ? openWebGlRelay() : await openRelay(navigator.gpu, fullLimits);
      return globalThis.relay.limits;
    },
    [fullLimits, webgl],
  );
  return {
    limits,
    play: (message) => page.evaluate((message) => globalThis.relay.play(message), message),
    close: () => Promise.all([browser.close(), server.close()]),
  };
}

async function* messagesFrom(socket) {
  let held = Buffer.alloc(0);
  for await (const chunk of socket) {
    held = Buffer.concat([held, chunk]);
    while (held.length >= 16) {
      const length = 16 + 8 * Number(held.readBigUInt64LE(0)) + Number(held.readBigUInt64LE(8));
      if (held.length < length) break;
      yield new Uint8Array(held.subarray(0, length));
      held = held.subarray(length);
    }
  }
}

/** Rejects if the test fails, or plays nothing. `share` is "K/N", and `filter` a pattern of cmocka's. */
export async function runOnGpu(relay, program, { share = '1/1', filter, folder = 'build/sanitize' } = {}) {
  const child = spawn(join(ROOT, folder, program), filter ? [filter] : [], {
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    env: { ...process.env, DUNLIN_RELAY: relay.limits.join(' '), DUNLIN_SHARE: share, DUNLIN_EFFORT: '1' },
  });
  const ended = once(child, 'close');
  let log = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (log += text));
  let lists = 0;
  for await (const message of messagesFrom(child.stdio[3])) {
    const answer = await relay.play(message);
    // The test does not wait for an empty answer, and may have ended.
    if (answer.length) child.stdio[3].write(answer);
    lists++;
  }
  const [status] = await ended;
  if (status !== 0 || !lists) throw new Error(`${program} failed after ${lists} lists of commands:\n${log}`);
  return lists;
}
