// Times Dunlin on WebGPU beside onnxruntime-web, in its default mode and with graph capture. It runs in Node, on
// Dawn. The engines alternate; a round's time is the median of its runs, and an engine's time is its best round.
// Times include the upload of the inputs and the reading of the outputs. A decoder's caches stay on the GPU.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { Tensor } from '../dist/dunlin.mjs';
import { ROOT } from '../scripts/server.mjs';
import { readTensors } from '../tests/conformance/case.mjs';
import { findCases } from '../tests/conformance/suite.mjs';
import { countCalls, ENGINES, PEER, realAdapter } from './gpu-engines.mjs';
import { gpuFloorMs, measureGpu } from './gpu-floor.mjs';
import { geometricMean, table, times } from './report.mjs';
import { check, DECODED_TOKENS, decode, median, repeat } from './timing.mjs';

const USUAL = 'mobilenet-v1,mobilenet-v2,resnet-50,clip,minilm,unet-300,unet-556,t5-step,minilm-q8,smollm2-q4';
const WARM_UP = { runs: 3, milliseconds: 300 };
const TIMED = { runs: 3, milliseconds: 400 };

// The peer runs 8-bit products on the CPU, so they make no comparison here.
const all = [...findCases('.cache/workloads'), ...findCases('quantised').filter(({ name }) => !name.endsWith('q8'))];
const { values: options } = parseArgs({
  options: {
    workloads: { type: 'string', default: USUAL },
    engines: { type: 'string', default: Object.keys(ENGINES).join() },
    rounds: { type: 'string', default: '3' },
    json: { type: 'string', default: 'build/bench-gpu.json' },
  },
});

// An idle event loop waits for V8 to finish optimising the peer, which takes most of a minute.
setInterval(() => {}, 1000);

const read = (path) => readFile(join(ROOT, path));
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/** Opens a workload and checks its answers. `once(n)` is what gets timed, and does `steps` runs. */
async function prepare(engineName, model, { feeds, expected, tolerance }) {
  const caches = Object.keys(expected[0]).filter((name) => name.startsWith('present'));
  if (caches.length && engineName === 'captured') return undefined;
  const preferredOutputLocation = Object.fromEntries(caches.map((name) => [name, 'gpu-buffer']));
  const engine = await ENGINES[engineName](model, { preferredOutputLocation }, feeds[0]);
  if (!engine) return undefined;
  const { ort, session } = engine;
  const inputs = feeds.map((set) => mapValues(set, ({ type, data, dims }) => new ort.Tensor(type, data, dims)));
  const verify = async () => {
    for (const [set, tensors] of inputs.entries()) {
      const outputs = await engine.run(tensors);
      for (const name of caches) await outputs[name].getData(true);
      check(outputs, expected[set], tolerance);
    }
  };
  await verify();
  if (!caches.length) return { session, verify, inputs, steps: 1, once: (n) => engine.run(inputs[n % inputs.length]) };
  const first = mapValues(inputs[0], (tensor, name) => (name.startsWith('past') ? engine.toGpu(tensor) : tensor));
  return { session, verify, inputs: [first], steps: DECODED_TOKENS, once: () => decode(ort, session, first) };
}

async function compare(workload) {
  const sets = (role) => Promise.all(workload.dataSets.map((set) => readTensors({ Tensor }, set[role], read)));
  const data = { feeds: await sets('inputs'), expected: await sets('outputs'), tolerance: workload.tolerance };
  const model = await read(`${workload.folder}/model.onnx`);
  const row = { workload: basename(workload.name) };
  const entries = [];
  for (const name of options.engines.split(',')) {
    const start = performance.now();
    const entry = await prepare(name, model, data);
    if (!entry) continue;
    row[name] = { startMs: performance.now() - start, rounds: [] };
    const { last } = await repeat(entry.once, WARM_UP);
    if (entry.steps > 1) row.tokens ??= String(last);
    if (entry.steps > 1 && row.tokens !== String(last))
      throw new Error(`the greedy tokens differ: ${row.tokens} and ${last}`);
    Object.assign(
      row[name],
      mapValues(await countCalls(() => entry.once(0)), (count) => Math.round(count / entry.steps)),
    );
    entries.push([name, entry]);
  }
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const [name, { once, steps }] of entries)
      row[name].rounds.push(median((await repeat(once, TIMED)).times) / steps);
  }
  for (const [name, { session, verify, inputs }] of entries) {
    await verify();
    row[name].ms = Math.min(...row[name].rounds);
    if (name === 'dunlin') {
      const alone = [];
      while (alone.length < 21) alone.push(await session.timeGpu(inputs[0]));
      row.dunlin.gpuMs = median(alone);
      if (session.placement().some(({ device }) => device === 'cpu')) throw new Error('some kernels ran on the CPU');
    }
    await session.release();
  }
  return row;
}

function report({ rows, rates }) {
  const share = ({ workload, dunlin }) => gpuFloorMs(workload, dunlin?.dispatches, rates) / dunlin?.ms;
  const ms = (value) => value?.toFixed(2) ?? '';
  const over = (engine) => rows.map((row) => row[engine]?.ms / row.dunlin?.ms);
  const mean = (engine) => times(geometricMean(over(engine).filter(Boolean)));
  return table([
    [
      'ms a run',
      'onnxruntime-web',
      'with capture',
      'Dunlin',
      'GPU alone',
      'Speed-up',
      'over capture',
      "Peer's dispatches",
      "Dunlin's",
      'Of its floor',
    ],
    ...rows.map(({ workload, peer, captured, dunlin }, i) => [
      workload,
      ...[peer?.ms, captured?.ms, dunlin?.ms, dunlin?.gpuMs].map(ms),
      times(over('peer')[i]),
      times(over('captured')[i]),
      ...[peer, dunlin].map((engine) => String(engine?.dispatches ?? '')),
      share(rows[i]) ? `${Math.round(100 * share(rows[i]))}%` : '',
    ]),
    ['geometric mean', '', '', '', '', mean('peer'), mean('captured'), '', '', ''],
  ]);
}

const adapter = await realAdapter();
const results = {
  card: `${adapter.info.device} (${adapter.info.description})`,
  node: process.version,
  peer: JSON.parse(readFileSync(join(PEER, 'package.json'))).version,
  rates: await measureGpu(adapter),
  rows: [],
  errors: [],
};
for (const name of options.workloads.split(',')) {
  const workload = all.find((found) => basename(found.name) === name);
  console.error(name);
  try {
    if (!workload) throw new Error('there is no such workload');
    results.rows.push(await compare(workload));
  } catch (error) {
    results.errors.push(`FAIL ${name}: ${error.message}`);
  }
}
mkdirSync(dirname(options.json), { recursive: true });
writeFileSync(options.json, `${JSON.stringify(results, null, 2)}\n`);
console.log(`\n${results.card}; Node ${results.node}; onnxruntime-web ${results.peer}\n\n${report(results)}\n`);
console.log([...results.errors, `Every round is in ${options.json}.`].join('\n'));
process.exit(results.errors.length ? 1 : 0);
