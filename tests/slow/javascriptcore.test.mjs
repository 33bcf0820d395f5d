// Threads on Safari's JavaScript engine: in a browser, and in the release of Bun that has Safari 26.2's.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { describe, test } from 'node:test';
import { inWebKit, runSuites, SUITES, share } from '../conformance/suite.mjs';
import { openWebKit } from '../support/webkit.mjs';
import { CHECKS } from '../workers/checks.mjs';
import { checkInPage, checkInProcess, serving, TIMEOUT_MS } from '../workers/hosts.mjs';

const BUN = '.cache/bun/bun';
const NAMES = [...Object.keys(CHECKS), "the proxy's workers use pages that the others have added"];

describe('Bun', () => {
  test('an eighth of every suite passes on two threads', () => {
    const args = ['tests/conformance/run.mjs', '--threads', '2', '--share', '1/8'];
    const { status, stdout, stderr } = spawnSync(BUN, args, {
      encoding: 'utf8',
      timeout: TIMEOUT_MS,
      killSignal: 'SIGKILL',
    });
    // A warning would say that it had fewer.
    assert.deepEqual({ status, stderr }, { status: 0, stderr: '' }, stdout + stderr);
  });
  for (const name of NAMES) test(name, (t) => checkInProcess(t, name, BUN));
});

describe('WebKitGTK', { skip: process.platform !== 'linux' && 'it runs only on Linux' }, () => {
  test('a sixteenth of every suite passes on two threads', async (t) => {
    const host = await inWebKit({ threads: 2 });
    t.after(host.close);
    assert.deepEqual(await runSuites(host, SUITES, share(2, 16)), []);
    const engine = await host.page.evaluate(async () => {
      const [ort, { adder }] = await Promise.all([import('/dist/dunlin.mjs'), import('/tests/api/models.mjs')]);
      return (await ort.InferenceSession.create(adder())).handler.inspect();
    });
    assert.equal(engine.threads, 2);
  });
  for (const name of NAMES) {
    test(name, async (t) => {
      const page = await openWebKit(serving(t, name));
      t.after(page.close);
      await checkInPage(page, name);
    });
  }
});
