// Some checks of tests/node/workers.test.mjs in a page, which hears of a worker's end in another way.
import { after, before, test } from 'node:test';
import { useChromium } from '../support/browser.mjs';
import { CHECKS } from '../workers/checks.mjs';
import { checkInPage, serving, TIMEOUT_MS } from '../workers/hosts.mjs';

const visit = useChromium({ before, after });

const FAULTS = ['trapInKernel', 'endProxy', 'endBeforeRun'];

for (const name of Object.keys(CHECKS).filter((name) => FAULTS.includes(CHECKS[name].fault))) {
  test(name, { timeout: TIMEOUT_MS }, async (t) => checkInPage((await visit(t, serving(t, name))).page, name));
}
