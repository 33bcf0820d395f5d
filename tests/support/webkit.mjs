// Real WebKitGTK, through its WebDriver, on a display of its own. Playwright drives only its own patched build.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { serve } from './browser.mjs';
import { eventually } from './expect.mjs';

const SCRIPT_MS = 240_000;

async function freePort() {
  const server = await serve();
  await server.close();
  return new URL(server.url).port;
}

/** A page with `close` and Playwright's `evaluate`, for async functions that take and give what JSON can hold. */
export async function openWebKit(serverOptions) {
  const [server, port] = [await serve(serverOptions), await freePort()];
  // Safari gives isolated pages shared memory, and this port of WebKit does so only when told to.
  const env = { ...process.env, JSC_useSharedArrayBuffer: '1' };
  // In a process group of its own, which the display and the browser share.
  const driver = spawn('xvfb-run', ['-a', 'WebKitWebDriver', `--port=${port}`], {
    env,
    stdio: 'ignore',
    detached: true,
  });
  const ended = once(driver, 'exit');
  async function close() {
    process.kill(-driver.pid);
    await Promise.all([ended, server.close()]);
  }

  async function command(path, body) {
    const response = await fetch(
      `http://127.0.0.1:${port}${path}`,
      body && { method: 'POST', body: JSON.stringify(body) },
    );
    const { value } = await response.json();
    if (!response.ok) throw new Error(`${value.error}: ${value.message}`);
    return value;
  }

  try {
    await Promise.race([eventually(() => command('/status')), ended]);
    const { sessionId } = await command('/session', {
      capabilities: { alwaysMatch: { timeouts: { script: SCRIPT_MS } } },
    });
    await command(`/session/${sessionId}/url`, { url: server.url });
    const evaluate = (action, argument = null) =>
      command(`/session/${sessionId}/execute/sync`, { script: `return (${action})(arguments[0])`, args: [argument] });
    return { evaluate, close };
  } catch (cause) {
    await close();
    throw new Error('WebKit did not open the page', { cause });
  }
}
