// A host like those of suite.mjs, in Firefox. Playwright drives only its own patched build, so the page asks the
// server for each case, and sends the outcome with its next request.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { serve } from '../support/browser.mjs';

const SILENCE_MS = 300_000;

/** These keep a new profile off the network. */
const PREFERENCES = {
  'app.normandy.enabled': false,
  'browser.region.network.url': '',
  'datareporting.policy.dataSubmissionEnabled': false,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'network.dns.disabled': true,
};

const page = (threads) => `<!doctype html><script type="module">
  import * as ort from '/dist/dunlin.mjs';
  import { adder } from '/tests/api/models.mjs';
  import { runCase } from '/tests/conformance/case.mjs';
  ort.env.wasm.numThreads = ${threads};
  let message = await ort.InferenceSession.create(adder()).then((session) => session.handler.inspect(), String);
  for (;;) {
    const response = await fetch('/next', { method: 'POST', body: JSON.stringify(message) });
    message = await runCase(ort, await response.json(), { provider: 'wasm' });
  }
</script>`;

/** The host also has `engine`: the build and threads that Firefox chose, or else the error. */
export async function inFirefox({ threads = 1 } = {}) {
  const events = new EventEmitter();
  const hear = () => once(events, 'message', { signal: AbortSignal.timeout(SILENCE_MS) });
  const next = async (request, response) => events.emit('message', await json(request), response);
  const server = await serve({ routes: { '/': page(threads), '/next': next } });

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

  let [engine, waiting] = await hear().catch(async (cause) => {
    await close();
    throw new Error('Firefox did not open the page', { cause });
  });
  async function run(testCase) {
    waiting.end(JSON.stringify(testCase));
    const [outcome, response] = await hear();
    waiting = response;
    return outcome;
  }
  return { provider: 'wasm', engine, run, close };
}
