// Compares the engines on one workload. They alternate, and each has a fresh browser in each round.
//
// A module in pages/ exports `open(job, files)`, which loads the model, checks its answers and warms it up. It resolves
// to `{ time, error, ... }`, and `time()` to `{ ms, ... }`, the milliseconds of each measure by name.
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { openPage, ROOT } from '../../tests/support/browser.mjs';
import { describeCard, launchOnGpu } from '../card.mjs';
import { checkLosses } from '../training/task.mjs';

const MAX_ERROR = 1.25; // times the peer's
const HOPELESS = 1.3; // times the time of the peer's other build, which ends a build's rounds

/** The server's first page. Models come through it from the disk, since one Node process is slow to serve gigabytes. */
export const PAGE =
  '<!doctype html><title>Dunlin</title><link rel="icon" href="data:,"><input type="file" multiple hidden>';

async function within(seconds, promise) {
  const late = async () => {
    await setTimeout(1000 * seconds, undefined, { ref: false });
    throw new Error(`no answer in ${seconds} s`);
  };
  return Promise.race([promise, late()]);
}

/** One round of one engine. Resolves to a function that times it. */
async function openRound(browser, engine, workload, { server, timeout }) {
  // A browser whose GPU process fails turns to a software renderer without a word.
  await within(timeout, describeCard(browser, server, 'webgpu'));
  const page = await openPage(browser, server.url);
  const models = workload.files.filter((name) => name.startsWith('model.'));
  await page.setInputFiles(
    'input',
    models.map((name) => join(ROOT, workload.folder, name)),
  );
  const open = async (job) => {
    const files = Object.fromEntries([...document.querySelector('input').files].map((file) => [file.name, file]));
    const { time, ...facts } = await (await import(`/bench/gpu/pages/${job.engine.page}.mjs`)).open(job, files);
    globalThis.time = time;
    return facts;
  };
  const start = performance.now();
  const facts = await within(timeout, page.evaluate(open, { engine, workload }));
  const openMs = performance.now() - start;
  return async () => ({ ...facts, openMs, ...(await within(timeout, page.evaluate('time()'))) });
}

/** The facts of the first round, with the best time of each measure. */
function summarize({ role, rounds, failure }) {
  if (failure || !rounds.length) return { role, failure };
  const best = Object.keys(rounds[0].ms).map((measure) => [measure, Math.min(...rounds.map(({ ms }) => ms[measure]))]);
  return { role, ...rounds[0], ms: Object.fromEntries(best), rounds: rounds.map(({ ms }) => ms) };
}

const timedPeers = (results) => results.filter(({ role, ms }) => role === 'peer' && ms);

function isHopeless(entry, entries) {
  const [self] = timedPeers([summarize(entry)]);
  const isFarAhead = (other) => Object.entries(self.ms).every(([measure, ms]) => ms > HOPELESS * other.ms[measure]);
  return self && timedPeers(entries.map(summarize)).some(isFarAhead);
}

/** Throws unless a result of Dunlin's agrees with the peer's. The pages have held both against the reference. */
function checkAgainstPeer(result, peer, workload) {
  if (result.losses) checkLosses(result.losses, peer.losses);
  if (String(result.tokens) !== String(peer.tokens))
    throw new Error(`the greedy tokens differ: ${result.tokens} and ${peer.tokens}`);
  if (workload.isApproximate && result.error > MAX_ERROR * peer.error)
    throw new Error(`its error is ${result.error.toPrecision(3)}, and the peer's ${peer.error.toPrecision(3)}`);
}

function withoutDisagreements(results, workload) {
  const total = ({ ms }) => Object.values(ms).reduce((sum, one) => sum + one);
  const [peer] = timedPeers(Object.values(results)).sort((a, b) => total(a) - total(b));
  for (const [name, result] of Object.entries(results)) {
    try {
      if (peer && result.ms && ['dunlin', 'baseline'].includes(result.role)) checkAgainstPeer(result, peer, workload);
    } catch (error) {
      results[name] = { role: result.role, failure: error.message };
    }
  }
  return results;
}

/**
 * Resolves to each engine's result by name. One that failed in any round has a `failure` and no time.
 * Up to `options.jobs` rounds get ready at once. They are then timed one by one, while the others are idle.
 */
export async function compare(workload, engines, options) {
  const entries = engines.map((engine) => ({ ...engine, rounds: [] }));
  const isIn = (entry) => !entry.failure && !isHopeless(entry, entries);
  const blame = (entry) => (error) => {
    entry.failure ??= error.message.split('\n')[0].replace(/^page\.evaluate: (Error: )?/, '');
  };
  let queue = Array.from({ length: options.rounds }, () => entries).flat();
  while (queue.length) {
    const batch = queue.splice(0, options.jobs);
    const browsers = await Promise.all(batch.map(() => launchOnGpu(options)));
    try {
      const opening = batch.map((entry, i) => openRound(browsers[i], entry, workload, options).catch(blame(entry)));
      const timers = await Promise.all(opening);
      // A page that failed may still be using the GPU.
      await Promise.all(browsers.map((browser, i) => batch[i].failure && browser.close()));
      for (const [i, entry] of batch.entries()) {
        if (isIn(entry)) await timers[i]().then((round) => entry.rounds.push(round), blame(entry));
        if (entry.failure) await browsers[i].close();
      }
    } finally {
      await Promise.all(browsers.map((browser) => browser.close()));
    }
    queue = queue.filter(isIn);
  }
  return withoutDisagreements(Object.fromEntries(entries.map((entry) => [entry.name, summarize(entry)])), workload);
}
