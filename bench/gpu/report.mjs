// The results of run.mjs, as Markdown. As a command it prints saved ones: node bench/gpu/report.mjs FILE...
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { floorMs } from '../floor.mjs';
import { geometricMean, table, times } from '../report.mjs';

const figure = (value, digits = 0) =>
  Number.isFinite(value)
    ? value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits })
    : '';
const milliseconds = (ms) => figure(ms, ms < 10 ? 2 : ms < 100 ? 1 : 0);
const percent = (share, digits) => (Number.isFinite(share) ? `${figure(100 * share, digits)}%` : '');
const errorOf = (engine) => engine?.error?.toExponential(1) ?? '';

/** A table's line: a row's engines, and for one measure their times and the peer's faster build. */
function lineOf(row, measure) {
  const ms = (name) => row.engines[name]?.ms?.[measure];
  const peers = Object.keys(row.engines).filter((name) => row.engines[name].role === 'peer' && ms(name));
  const [best] = peers.sort((a, b) => ms(a) - ms(b));
  return { ...row, ...row.engines, measure, ms, best, peer: row.engines[best] };
}

/** A column is a title and a function from a line to its cell. Those with nothing to show are left out. */
function tableOf(lines, columns) {
  const shown = columns.filter(([, cell]) => lines.some((line) => cell(line)));
  return table([shown.map(([title]) => title), ...lines.map((line) => shown.map(([, cell]) => cell(line) ?? ''))]);
}

const speedUp = (line) => line.ms(line.best) / line.ms('dunlin');
const gain = (line) => line.ms('baseline') / line.ms('dunlin');

const timeColumns = (peer) => [
  [peer, ({ ms, best }) => milliseconds(ms(best))],
  ['Dunlin', ({ ms }) => milliseconds(ms('dunlin'))],
  ['Speed-up', (line) => times(speedUp(line))],
  ['Baseline', ({ ms }) => milliseconds(ms('baseline'))],
  ['Over the baseline', (line) => times(gain(line))],
];

/** A group with a missing time has no mean. */
function means(lines) {
  const groups = [...new Set(lines.map(({ group }) => group))];
  const mean = (ratio) => (group) => times(geometricMean(lines.filter((line) => line.group === group).map(ratio)));
  return tableOf(groups, [
    ['Geometric mean', (group) => group],
    ['Speed-up', mean(speedUp)],
    ['Over the baseline', mean(gain)],
  ]);
}

const describeFloor = ({ gflops, gigabytes, tripMs }) =>
  `A floor is at ${figure(gflops / 1000, 1)} TFLOP/s and ${figure(gigabytes)} GB/s, plus ${milliseconds(tripMs)} ms for a round trip.`;

function networkTables(rows, rates) {
  const lines = rows.map((row) => lineOf(row, 'run'));
  const floor = ({ name }) => rates && floorMs(name, rates) + rates.tripMs;
  return [
    tableOf(lines, [['ms a run', ({ name }) => name], ...timeColumns('onnxruntime-web')]),
    means(lines),
    tableOf(lines, [
      ['', ({ name }) => name],
      ["Peer's build", ({ best, peer }) => best && `${best}${peer.isCaptured ? ', captured' : ''}`],
      ["Peer's dispatches", ({ peer }) => figure(peer?.dispatches)],
      ["Dunlin's", ({ dunlin }) => figure(dunlin?.dispatches)],
      ["Peer's error", ({ peer }) => errorOf(peer)],
      ["Dunlin's", ({ dunlin }) => errorOf(dunlin)],
      ['GPU alone, ms', ({ dunlin }) => milliseconds(dunlin?.gpuMs)],
      ['Of its floor', (line) => percent(floor(line) / line.ms('dunlin'))],
    ]),
    ...(rates ? [describeFloor(rates)] : []),
  ];
}

function decoderTables(rows) {
  const measures = (row) => Object.keys(Object.values(row.engines).find(({ ms }) => ms)?.ms ?? {});
  const lines = rows.flatMap((row) => measures(row).map((measure) => lineOf(row, measure)));
  const rate = (engine) => (line) => {
    const tokens = line.measure.startsWith('prompt') ? Number(line.measure.split(' ').at(-1)) : 1;
    return figure((1000 * tokens) / line.ms(engine ?? line.best));
  };
  const engines = [...new Set(rows.flatMap((row) => Object.keys(row.engines)))];
  const facts = (title, cell) =>
    tableOf(rows, [[title, ({ name }) => name], ...engines.map((name) => [name, (row) => cell(row.engines[name])])]);
  return [
    tableOf(lines, [
      ['Tokens a second', ({ name, measure }) => `${name}, ${measure}`],
      ['onnxruntime-web', rate()],
      ['wllama', rate('wllama')],
      ['Dunlin, by hand', rate('dunlin')],
      ['with `generate`', rate('dunlin-generate')],
      ['By hand, over onnxruntime-web', (line) => times(speedUp(line))],
      ['With `generate`, over it', (line) => times(line.ms(line.best) / line.ms('dunlin-generate'))],
      ['Baseline, by hand', rate('baseline')],
      ['Baseline, `generate`', rate('baseline-generate')],
    ]),
    facts('Dispatches a token', (engine) => figure(engine?.dispatches)),
    facts('Error of the logits', errorOf),
  ];
}

function trainingTables(rows) {
  const columns = [
    ['ms a step', ({ name }) => name],
    ...timeColumns('TF.js'),
    ["Dunlin's first step", ({ dunlin }) => milliseconds(dunlin?.firstMs)],
    ['TF.js, peak MB', ({ peer }) => figure(peer?.peakBytes / 1e6)],
    ['Dunlin, peak MB', ({ dunlin }) => figure(dunlin?.peakBytes / 1e6)],
    ["Dunlin's dispatches", ({ dunlin }) => figure(dunlin?.dispatches)],
  ];
  return [
    tableOf(
      rows.map((row) => lineOf(row, 'step')),
      columns,
    ),
  ];
}

const PROFILED_KERNELS = 24;

const profileTables = (rows) =>
  rows.flatMap((row) =>
    Object.entries(row.engines)
      .filter(([, { role, profile }]) => role === 'dunlin' && profile)
      .map(([engine, { profile }]) =>
        tableOf(profile.slice(0, PROFILED_KERNELS), [
          [`${row.name}, ${engine}`, ({ name }) => name],
          ['Calls', ({ calls }) => figure(calls)],
          ['ms', ({ ms }) => figure(ms, 3)],
        ]),
      ),
  );

const TABLES = { network: networkTables, decoder: decoderTables, training: trainingTables };

/** `isOurs` unless it is the failure of a peer or of the baseline. */
export const failures = (rows) =>
  rows
    .flatMap((row) => [
      { who: row.name, why: row.failure, isOurs: true },
      ...Object.entries(row.engines).map(([name, { role, failure }]) => ({
        who: `${row.name}, ${name}`,
        why: failure,
        isOurs: role === 'dunlin',
      })),
    ])
    .filter(({ why }) => why);

export function report({ card, processor, experimental, versions, rates, tuning, calibrationMs, rows }) {
  const features = experimental ? 'experimental features' : 'shipped features only';
  const peers = `onnxruntime-web ${versions.peer}, wllama ${versions.wllama}, TF.js ${versions.tfjs}`;
  const tables = Object.entries(TABLES).flatMap(([kind, tablesOf]) => {
    const ofKind = rows.filter((row) => row.kind === kind && Object.values(row.engines).some(({ ms }) => ms));
    return ofKind.length ? tablesOf(ofKind, rates) : [];
  });
  const onCpu = rows.filter(({ engines }) => engines.dunlin?.cpuKernels);
  return [
    `${card.name}; ${processor}; Chromium ${versions.chromium}, ${features}; ${peers}`,
    `Dunlin measured the device in ${figure(calibrationMs)} ms, and chose the options and busy threads ${tuning}.`,
    ...tables,
    ...profileTables(rows),
    ...onCpu.map(({ name, engines }) => `${name}: ${engines.dunlin.cpuKernels} of Dunlin's kernels ran on the CPU.`),
    ...failures(rows).map(({ who, why, isOurs }) => `${isOurs ? 'FAIL' : 'No time for'} ${who}: ${why}`),
  ]
    .map((part) => `${part}\n`)
    .join('\n');
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const saved = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path)));
  console.log(report({ ...saved[0], rows: saved.flatMap(({ rows }) => rows) }));
}
