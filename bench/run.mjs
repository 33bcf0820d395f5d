// Times Dunlin beside onnxruntime-web in one Chromium. The engines alternate, each round in a fresh page; a
// round's time is the median of its runs, and an engine's time is its best round.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { findCases } from '../tests/conformance/suite.mjs';
import { launchChromium, openPage, ROOT, serve } from '../tests/support/browser.mjs';
import { describeCard, launchOnGpu } from './card.mjs';
import { BASELINE, ENGINES, mountsWith, PEER, versionOf } from './engines.mjs';
import { floorMs, measureRates } from './floor.mjs';
import { count, pick, readOptions, saveJson } from './options.mjs';
import { report } from './report.mjs';

const SCRIPTS = { ...ENGINES, baseline: BASELINE };
const OPTIONS = {
  workloads: ['mobilenet-v1,mobilenet-v2,resnet-50,clip,minilm,unet-300,t5-step,minilm-q8,smollm2-q4', 'which to time'],
  threads: ['1,2', 'the thread counts'],
  rounds: ['3', 'the rounds of each engine'],
  engines: ['peer,dunlin', 'which engines to time'],
  baseline: ['', "another Dunlin's dist/ folder, to time as well"],
  provider: ['wasm', 'wasm, webgl or js'],
  json: ['build/bench.json', 'where every round is saved'],
};

function checkedOptions() {
  const folders = ['.cache/cases/trained', '.cache/cases/quantised', '.cache/workloads', '.cache/architectures'].filter(
    (folder) => existsSync(join(ROOT, folder)),
  );
  const workloads = Object.fromEntries(folders.flatMap(findCases).map((found) => [basename(found.name), found]));
  const given = readOptions(OPTIONS, `The workloads are ${Object.keys(workloads).join(', ')}.`);
  return {
    workloads: pick('workloads', given.workloads, Object.keys(workloads)).map((name) => workloads[name]),
    engines: [...pick('engines', given.engines, Object.keys(ENGINES)), ...(given.baseline ? ['baseline'] : [])],
    mounts: mountsWith(given.baseline),
    threadCounts: given.threads.split(',').map((text) => count('threads', text)),
    rounds: count('rounds', given.rounds),
    provider: pick('provider', given.provider, ['wasm', 'webgl', 'js'])[0],
    json: given.json,
  };
}

const options = checkedOptions();

const gzipped = new Map();
function gzippedBytes(path) {
  const mount = Object.keys(options.mounts).findLast((prefix) => path.startsWith(prefix));
  const file = join(options.mounts[mount], path.slice(mount.length));
  if (!gzipped.has(path)) gzipped.set(path, gzipSync(readFileSync(file)).length);
  return gzipped.get(path);
}

async function runRound(browser, server, engine, workload, threads, provider) {
  const firstRequest = server.requests.length;
  const page = await openPage(browser, server.url);
  try {
    const job = { engine: SCRIPTS[engine].replace('ort.wasm.', `ort.${provider}.`), workload, threads, provider };
    const round = await page.evaluate(async (job) => (await import('/bench/page.mjs')).measure(job), job);
    const files = [...new Set(server.requests.slice(firstRequest))].filter((p) => p.startsWith(dirname(job.engine)));
    return { ...round, downloadBytes: files.reduce((sum, path) => sum + gzippedBytes(path), 0) };
  } finally {
    await page.close();
  }
}

/** One row of the results: each engine's best round, or an `error` and no time at all. */
async function compare(browser, server, workload, threads, { engines, rounds, provider }) {
  const row = {
    workload: basename(workload.name),
    threads,
    fileBytes: statSync(join(ROOT, workload.folder, 'model.onnx')).size,
  };
  const results = Object.fromEntries(engines.map((engine) => [engine, []]));
  for (let round = 0; round < rounds; round++) {
    for (const engine of Object.keys(results)) {
      try {
        results[engine].push(await runRound(browser, server, engine, workload, threads, provider));
      } catch (error) {
        const why = `${engine}: ${error.message.split('\n')[0]}`;
        if (provider !== 'webgl' || engine !== 'peer') return { ...row, error: why };
        // The peer's WebGL lacks many operators, which is no reason to leave Dunlin untimed.
        console.error(why);
        delete results.peer;
      }
    }
  }
  const decodings = new Set(Object.values(results).flatMap((all) => all.map(({ tokens }) => String(tokens))));
  if (decodings.size > 1) return { ...row, error: `the greedy tokens differ: ${[...decodings].join(' and ')}` };
  for (const [engine, all] of Object.entries(results)) {
    const best = all.reduce((a, b) => (b.ms < a.ms ? b : a));
    row[engine] = { ...best, rounds: all.map(({ ms }) => ms) };
  }
  return row;
}

const browser = await (options.provider === 'webgl' ? launchOnGpu() : launchChromium());
const server = await serve({ mounts: options.mounts });
try {
  const results = {
    processor: cpus()[0].model,
    cores: cpus().length,
    card: options.provider === 'webgl' ? (await describeCard(browser, server, 'webgl')).name : undefined,
    chromium: browser.version(),
    peer: versionOf(PEER),
    rates: options.provider === 'wasm' ? await measureRates(await openPage(browser, server.url)) : undefined,
    rows: [],
  };
  for (const threads of options.threadCounts) {
    for (const workload of options.workloads) {
      console.error(`${basename(workload.name)}, threads: ${threads}`);
      const row = await compare(browser, server, workload, threads, options);
      if (results.rates && threads === 1) row.floorMs = floorMs(row.workload, results.rates);
      results.rows.push(row);
    }
  }
  saveJson(options.json, results);
  console.log(`\n${report(results)}\nEvery round is in ${options.json}.`);
  process.exitCode = results.rows.some((row) => row.error) ? 1 : 0;
} finally {
  await Promise.all([browser.close(), server.close()]);
}
