// Real Firefox. Playwright drives only its own patched build, so the page asks the server for each call, and sends
// the outcome with its next request.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { serve } from './browser.mjs';

const SILENCE_MS = 300_000;

const PREFERENCES = {
  // These keep a new profile off the network.
  'app.normandy.enabled': false,
  'browser.region.network.url': '',
  'datareporting.policy.dataSubmissionEnabled': false,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'network.dns.disabled': true,
  // These give it WebGPU on any system and driver.
  'dom.webgpu.enabled': true,
  'gfx.webgpu.ignore-blocklist': true,
};

const PAGE = `<!doctype html><script type="module">
  for (let outcome = {}; ; ) {
    const response = await fetch('/next', { method: 'POST', body: JSON.stringify(outcome) });
    const { source, argument } = await response.json();
    outcome = await eval(source)(argument).then((value) => ({ value }), (error) => ({ error: String(error) }));
  }
</script>`;

/** A page with `close` and Playwright's `evaluate`, for async functions that take and give what JSON can hold. */
export async function openFirefox() {
  const events = new EventEmitter();
  const hear = () => once(events, 'message', { signal: AbortSignal.timeout(SILENCE_MS) });
  const next = async (request, response) => events.emit('message', await json(request), response);
  const server = await serve({ routes: { '/': PAGE, '/next': next } });

  const profile = mkdtempSync(join(tmpdir(), 'dunlin-firefox-'));
  const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
  writeFileSync(join(profile, 'user.js'), lines.join(''));
  const args = ['--headless', '--no-remote', '--profile', profile, server.url];
  const firefox = spawn(process.env.FIREFOX ?? 'firefox', args, { stdio: 'ignore' });
  const ended = once(firefox, 'exit').catch(() => {});
  async function close() {
    firefox.kill();
    await Promise.all([ended, server.close()]);
    rmSync(profile, { recursive: true, maxRetries: 10 });
  }

  let [, waiting] = await hear().catch(async (cause) => {
    await close();
    throw new Error('Firefox did not open the page', { cause });
  });
  async function evaluate(action, argument) {
    waiting.end(JSON.stringify({ source: `(${action})`, argument }));
    const [{ value, error }, response] = await hear();
    waiting = response;
    if (error) throw new Error(error);
    return value;
  }
  return { evaluate, close };
}
