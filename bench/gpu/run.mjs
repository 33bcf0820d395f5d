// Times Dunlin on WebGPU in Chromium, beside its peers. docs/benchmarks.md gives the method.
import { cpus } from 'node:os';
import { openPage, serve } from '../../tests/support/browser.mjs';
import { describeCard, launchOnGpu } from '../card.mjs';
import { ENGINES, mountsWith, PEER, versionOf } from '../engines.mjs';
import { count, pick, readOptions, saveJson } from '../options.mjs';
import { ENGINES_BY_KIND, GROUPS, TFJS, WLLAMA, WORKLOADS, withFiles } from './catalogue.mjs';
import { failures, report } from './report.mjs';
import { compare, PAGE } from './rounds.mjs';

const names = (list) => [...new Set(list.map(({ name }) => name))];
const ENGINE_NAMES = names(Object.values(ENGINES_BY_KIND).flat());

const given = readOptions(
  {
    workloads: ['small,large,large-fp16,volume,decoders,training', 'groups or single workloads'],
    engines: [ENGINE_NAMES.join(), 'which engines to time'],
    baseline: ['', "another Dunlin's dist/ folder, to time as well"],
    rounds: ['3', 'the rounds of each engine'],
    jobs: ['1', 'how many pages load at once; each holds a model on the GPU'],
    timeout: ['300', 'the seconds after which a page counts as hung'],
    experimental: [false, 'show every engine the features that browsers do not ship, such as subgroup matrices'],
    profile: [false, "list Dunlin's slowest kernels too"],
    json: ['build/bench-gpu.json', 'where every round is saved'],
    prerequisites: [false, 'only print the make targets that write these workloads'],
  },
  Object.entries(GROUPS)
    .map(([group, workloads]) => `${group}: ${names(workloads).join(', ')}`)
    .join('\n'),
);

const workloads = pick('workloads', given.workloads, [...Object.keys(GROUPS), ...names(WORKLOADS)]).flatMap((picked) =>
  WORKLOADS.filter(({ name, group }) => picked === name || picked === group),
);
if (given.prerequisites) {
  console.log([...new Set(workloads.map(({ target }) => target))].join(' '));
  process.exit(0);
}

const engineNames = pick('engines', given.engines, ENGINE_NAMES);
const isWanted = ({ name, role }) => engineNames.includes(name) && (role !== 'baseline' || given.baseline);
const counts = Object.fromEntries(['rounds', 'jobs', 'timeout'].map((name) => [name, count(name, given[name])]));
const server = await serve({ mounts: mountsWith(given.baseline), routes: { '/': PAGE } });
const options = { ...counts, experimental: given.experimental, server };

async function describeMachine() {
  const browser = await launchOnGpu(options);
  try {
    const card = await describeCard(browser, server, 'webgpu');
    const unshipped = card.features.filter((feature) => feature.includes('experimental'));
    if (unshipped.length && !options.experimental) throw new Error(`Chromium did not hide ${unshipped}`);
    const page = await openPage(browser, server.url);
    const measure = async () => (await import('/bench/gpu/pages/rates.mjs')).measureRates();
    const rates = card.isSoftware ? undefined : await page.evaluate(measure); // which would take it an hour
    const calibrate = async (script) => {
      const [dunlin, { calibrate }] = await Promise.all([import(script), import('/tests/support/tuning.mjs')]);
      const start = performance.now();
      return { tuning: await calibrate(dunlin), calibrationMs: performance.now() - start };
    };
    const calibration = await page.evaluate(calibrate, ENGINES.dunlin);
    const versions = {
      chromium: browser.version(),
      peer: versionOf(PEER),
      wllama: versionOf(WLLAMA),
      tfjs: versionOf(TFJS),
    };
    return { card, processor: cpus()[0].model, experimental: options.experimental, versions, rates, ...calibration };
  } finally {
    await browser.close();
  }
}

try {
  const results = { ...(await describeMachine()), rows: [] };
  for (const workload of workloads) {
    const { name, group, kind } = workload;
    const [row, start] = [{ name, group, kind, engines: {} }, performance.now()];
    try {
      const made = withFiles(workload);
      const canRun = ({ needs }) => !needs || made.files.includes(needs);
      const engines = ENGINES_BY_KIND[kind].filter(isWanted).filter(canRun);
      const settings = { tuning: results.tuning, profiles: given.profile };
      row.engines = await compare(
        made,
        engines.map((engine) => ({ ...engine, ...settings })),
        options,
      );
    } catch (error) {
      row.failure = error.message;
    }
    row.seconds = Math.round((performance.now() - start) / 1000);
    console.error(`${name}: ${row.seconds} s`);
    results.rows.push(row);
    saveJson(given.json, results);
  }
  console.log(`\n${report(results)}\nEvery round is in ${given.json}.`);
  process.exitCode = failures(results.rows).some(({ isOurs }) => isOurs) ? 1 : 0;
} finally {
  await server.close();
}
