// Finds cases on disk, runs them in Node or Chromium, and holds the outcomes against the known failures.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { launchChromium, openPage, ROOT, serve } from '../support/browser.mjs';
import { openFirefox } from '../support/firefox.mjs';
import { chooseDriver, nodeGpu, WEBGL_ARGS, WEBGPU_ARGS } from '../support/gpu.mjs';
import { openWebKit } from '../support/webkit.mjs';
import { runCase, useBestDevice, useLeastDevice } from './case.mjs';

/** The suites that `make test` runs. */
export const SUITES = ['onnx', 'storage', 'values', 'classical', 'faults', 'graphs', 'differential', 'contrib'];

const byNumber = new Intl.Collator('en', { numeric: true }).compare;
const list = (folder, pattern) =>
  readdirSync(join(ROOT, folder))
    .filter((name) => pattern.test(name))
    .sort(byNumber);
const paths = (folder, pattern) => list(folder, pattern).map((name) => `${folder}/${name}`);

/** `suite` is a name in .cache/cases, or a folder. All paths are relative to the checkout. */
export function findCases(suite) {
  return paths(suite.includes('/') ? suite.replace(/\/$/, '') : `.cache/cases/${suite}`, /./)
    .filter((folder) => existsSync(join(ROOT, folder, 'model.onnx')))
    .map((folder) => ({
      name: `${basename(suite)}/${basename(folder)}`,
      folder,
      tolerance: readFileSync(join(ROOT, folder, 'tolerance.txt'), 'utf8'),
      externalData: list(folder, /\.data$/),
      dataSets: paths(folder, /^test_data_set_/).map((set) => ({
        inputs: paths(set, /^input_/),
        outputs: paths(set, /^output_/),
      })),
    }));
}

/** Resolves to a host: `{ run(testCase), close() }`. On WebGPU it has the default limits, unless `fullLimits`. */
export async function inNode({ provider = 'wasm', threads = 1, fullLimits } = {}) {
  const ort = await import('../../dist/dunlin.mjs');
  ort.env.wasm.numThreads = threads;
  if (provider === 'webgpu') chooseDriver();
  if (provider === 'webgpu') await (fullLimits ? useBestDevice(ort) : useLeastDevice(ort, await nodeGpu()));
  const read = (path) => readFile(join(ROOT, path));
  return { provider, fullLimits, run: (testCase) => runCase(ort, testCase, { provider, read }), close() {} };
}

function inPage(page, close, { provider = 'wasm', threads = 1, fullLimits }) {
  const runInPage = async ([testCase, threads, options]) => {
    const [ort, { runCase, useBestDevice, useLeastDevice }] = await Promise.all([
      import('/dist/dunlin.mjs'),
      import('/tests/conformance/case.mjs'),
    ]);
    ort.env.wasm.numThreads = threads;
    if (options.provider === 'webgpu') await (options.fullLimits ? useBestDevice : useLeastDevice)(ort, navigator.gpu);
    return runCase(ort, testCase, options);
  };
  return {
    provider,
    fullLimits,
    page,
    run: (testCase, options) => page.evaluate(runInPage, [testCase, threads, { provider, fullLimits, ...options }]),
    close,
  };
}

/** Like `inNode`, and it has a `page`. `args` are Chromium's. Its `run` also takes more of `runCase`'s options. */
export async function inChromium(options = {}) {
  const browser = await launchChromium(options.args ?? { webgpu: WEBGPU_ARGS, webgl: WEBGL_ARGS }[options.provider]);
  const server = await serve();
  return inPage(await openPage(browser, server.url), () => Promise.all([browser.close(), server.close()]), options);
}

/** Likewise. */
export async function inFirefox(options = {}) {
  if (options.provider === 'webgpu') chooseDriver();
  const page = await openFirefox();
  return inPage(page, page.close, options);
}

/** Likewise. */
export async function inWebKit(options = {}) {
  const page = await openWebKit();
  return inPage(page, page.close, options);
}

/** Picks share `k` of `n`, counting from 1, by a hash of the name: a new case does not change the others' shares. */
export const share = (k, n) => (name) => createHash('sha256').update(name).digest().readUInt32LE() % n === k - 1;

/** From the commit. Without git, or outside a checkout, it is 0. */
function commitSeed() {
  const { stdout } = spawnSync('git', ['rev-parse', 'HEAD'], { cwd: ROOT, encoding: 'utf8' });
  return Number.parseInt(stdout?.slice(0, 6), 16) || 0;
}

/** One share of `n`, which changes with the commit, so that in time every case is seen. It prints its seed. */
export function rotatingShare(n) {
  const seed = Number(process.env.DUNLIN_SEED || commitSeed());
  if (!Number.isSafeInteger(seed) || seed < 0) throw new Error('DUNLIN_SEED must be a whole number');
  const k = (seed % n) + 1;
  console.log(`share ${k}/${n} of the cases, from DUNLIN_SEED=${seed}`);
  return share(k, n);
}

/** A list's first column, mapped to its second. */
function readList(name) {
  const lines = readFileSync(new URL(name, import.meta.url), 'utf8').split('\n');
  return new Map(lines.filter((line) => /^[^#]/.test(line)).map((line) => line.split(/\s+/, 2)));
}

/** Why an outcome fails the run, if it does. */
function objection({ kind, message }, expectation) {
  if (!expectation) return message;
  // A session's seed is arbitrary here, so a few random bits may match by chance.
  if (expectation === 'random') return kind === 'values differ' ? undefined : message;
  if (kind === 'matched') return 'passes, but is listed as a known failure';
  if (expectation === 'differs') return kind === 'values differ' ? undefined : message;
  return kind === 'threw' && message.includes(expectation.replace('refused:', '')) ? undefined : message;
}

/** What WebGL leaves to the CPU in any case. */
const BEYOND_WEBGL = /no float64|cannot sort|cannot scatter|a scan of|can bind/;

/** Likewise for where a case ran. From cpu-cases.txt, `word` is the case's and `suiteWord` its whole suite's. */
function misplacement({ onCpu }, [word, suiteWord], { provider, fullLimits }) {
  if (!onCpu) return undefined;
  const words = [word, suiteWord].filter(Boolean);
  const isListed = (reason) =>
    provider === 'webgl' ? BEYOND_WEBGL.test(reason) : words.some((listed) => reason.includes(listed));
  const unlisted = onCpu.find((reason) => !isListed(reason));
  if (unlisted) return `ran on the CPU: ${unlisted}`;
  const mayFit = word === 'bind' && fullLimits;
  return word && !onCpu.length && !mayFit ? 'ran wholly on the GPU, but is listed as using the CPU' : undefined;
}

/** Runs the cases that `wanted` picks by name, prints each failure and a summary, and resolves to the failures. */
export async function runSuites(host, suites, wanted = () => true) {
  const known = readList('known-failures.txt');
  const usingCpu = host.provider === 'webgpu' ? readList('cpu-cases.txt') : new Map();
  const failures = [];
  const fail = (name, why) => {
    failures.push(`${name}: ${why}`);
    console.log(`FAIL ${failures.at(-1)}`);
  };
  let [passed, skipped] = [0, 0];
  for (const suite of suites) {
    const cases = findCases(suite);
    for (const testCase of cases.filter(({ name }) => wanted(name))) {
      const outcome = await host.run(testCase);
      const words = [testCase.name, basename(suite)].map((name) => usingCpu.get(name));
      const why = objection(outcome, known.get(testCase.name)) ?? misplacement(outcome, words, host);
      if (why) fail(testCase.name, why);
      else if (known.has(testCase.name)) skipped++;
      else passed++;
    }
    for (const listed of [...known.keys(), ...usingCpu.keys()]) {
      if (listed.startsWith(`${basename(suite)}/`) && !cases.some(({ name }) => name === listed))
        fail(listed, 'is listed, but is no case');
    }
  }
  if (passed + skipped + failures.length === 0) fail(suites.join(), 'no case was picked');
  console.log(`${passed} passed, ${failures.length} failed, ${skipped} skipped`);
  return failures;
}
