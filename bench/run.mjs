// Times Dunlin beside onnxruntime-web in one Chromium. The engines alternate, each round in a fresh page; a
// round's time is the median of its runs, and an engine's time is its best round.
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import { findCases } from '../tests/conformance/suite.mjs';
import { launchChromium, openPage, ROOT, serve } from '../tests/support/browser.mjs';
import { ENGINES, PEER } from './engines.mjs';
import { floorMs, measureRates } from './floor.mjs';
import { report } from './report.mjs';
import { WEBGL_ON_HARDWARE, webGlRenderer } from './webgl.mjs';

const DEFAULTS = {
  workloads: 'mobilenet-v1,mobilenet-v2,resnet-50,clip,minilm,unet-300,t5-step,minilm-q8,smollm2-q4',
  threads: '1,2',
  rounds: '3',
  engines: 'peer,dunlin',
  provider: 'wasm',
  json: 'build/bench.json',
};

function readOptions() {
  const options = Object.entries(DEFAULTS).map(([name, value]) => [name, { type: 'string', default: value }]);
  const { values } = parseArgs({ options: { ...Object.fromEntries(options), help: { type: 'boolean' } } });
  const folders = ['.cache/cases/trained', '.cache/cases/quantised', '.cache/workloads'].filter((folder) =>
    existsSync(join(ROOT, folder)),
  );
  const workloads = Object.fromEntries(folders.flatMap(findCases).map((found) => [basename(found.name), found]));
  if (values.help) {
    for (const [name, value] of Object.entries(DEFAULTS)) console.log(`--${name} ${value}`);
    console.log(`Those are the defaults. The workloads are ${Object.keys(workloads).join(', ')}.`);
    process.exit(0);
  }
  const pick = (option, choices) =>
    values[option].split(',').map((name) => {
      if (!Object.hasOwn(choices, name))
        throw new Error(`--${option}: "${name}" is not one of ${Object.keys(choices)}`);
      return name;
    });
  const count = (text) => {
    if (!/^[1-9]\d*$/.test(text)) throw new Error(`--threads and --rounds take counts, not "${text}"`);
    return Number(text);
  };
  return {
    workloads: pick('workloads', workloads).map((name) => workloads[name]),
    engines: pick('engines', ENGINES),
    threadCounts: values.threads.split(',').map(count),
    rounds: count(values.rounds),
    provider: pick('provider', { wasm: true, webgl: true, js: true })[0],
    json: values.json,
  };
}

const gzipped = new Map();
function gzippedBytes(path) {
  if (!gzipped.has(path)) gzipped.set(path, gzipSync(readFileSync(join(ROOT, path))).length);
  return gzipped.get(path);
}

async function runRound(browser, server, engine, workload, threads, provider) {
  const firstRequest = server.requests.length;
  const page = await openPage(browser, server.url);
  try {
    const job = { engine: ENGINES[engine].replace('ort.wasm.', `ort.${provider}.`), workload, threads, provider };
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

const options = readOptions();
const browser = await launchChromium(options.provider === 'webgl' ? WEBGL_ON_HARDWARE : []);
const server = await serve();
try {
  const results = {
    processor: cpus()[0].model,
    cores: cpus().length,
    card: options.provider === 'webgl' ? await webGlRenderer(browser, server) : undefined,
    chromium: browser.version(),
    peer: JSON.parse(readFileSync(join(ROOT, PEER, 'package.json'))).version,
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
  mkdirSync(dirname(options.json), { recursive: true });
  writeFileSync(options.json, `${JSON.stringify(results, null, 2)}\n`);
  console.log(`\n${report(results)}\nEvery round is in ${options.json}.`);
  process.exitCode = results.rows.some((row) => row.error) ? 1 : 0;
} finally {
  await Promise.all([browser.close(), server.close()]);
}
