// Times the way from an empty page to a first answer: importing the engine, creating a session from a URL, and one
// run. Each round is a new browser profile, so nothing is cached. The engines alternate, and each has its best round.
import { basename } from 'node:path';
import { findCases } from '../tests/conformance/suite.mjs';
import { launchChromium, openPage, serve } from '../tests/support/browser.mjs';
import { ENGINES } from './engines.mjs';
import { table, times } from './report.mjs';

const WORKLOADS = process.argv.length > 2 ? process.argv.slice(2) : ['mobilenet-v2', 'clip'];
const THREAD_COUNTS = [1, 2];
const ROUNDS = 3;

/** Runs in the page. It throws unless the answer agrees with native onnxruntime's. */
async function firstAnswer({ engine, workload, threads }) {
  const { fetchBytes, readTensors } = await import('/tests/conformance/case.mjs');
  const { check } = await import('/bench/timing.mjs');
  function Tensor(type, data, dims) {
    return { type, data, dims };
  }
  const [{ inputs, outputs }] = workload.dataSets;
  const given = Object.entries(await readTensors({ Tensor }, inputs, fetchBytes));

  const start = performance.now();
  const ort = await import(engine);
  ort.env.wasm.numThreads = threads;
  const session = await ort.InferenceSession.create(`/${workload.folder}/model.onnx`);
  const created = performance.now();
  const feeds = given.map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]);
  const results = await session.run(Object.fromEntries(feeds));
  const end = performance.now();

  check(results, await readTensors(ort, outputs, fetchBytes), workload.tolerance);
  return { ms: end - start, runMs: end - created };
}

async function compare(browser, server, workload, threads) {
  const best = {};
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, engine] of Object.entries(ENGINES)) {
      const page = await openPage(browser, server.url);
      const result = await page.evaluate(firstAnswer, { engine, workload, threads }).finally(() => page.close());
      if (!(best[name]?.ms < result.ms)) best[name] = result;
    }
  }
  const cells = [best.peer, best.dunlin].map(({ ms, runMs }) => `${Math.round(ms)} (${Math.round(runMs)})`);
  return [basename(workload.name), String(threads), ...cells, times(best.peer.ms / best.dunlin.ms)];
}

const known = findCases('.cache/workloads');
const browser = await launchChromium();
const server = await serve();
try {
  const rows = [['First answer', 'Threads', 'onnxruntime-web, ms (the run)', 'Dunlin, ms (the run)', 'Speed-up']];
  for (const name of WORKLOADS) {
    const workload = known.find((found) => basename(found.name) === name);
    if (!workload) throw new Error(`there is no workload "${name}"`);
    for (const threads of THREAD_COUNTS) rows.push(await compare(browser, server, workload, threads));
  }
  console.log(`${table(rows)}\n`);
} finally {
  await Promise.all([browser.close(), server.close()]);
}
