// The results of run.mjs, as Markdown.

const NAMES = { peer: 'onnxruntime-web', dunlin: 'Dunlin', baseline: 'Baseline' };

export function table(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const align = (cell, column) => (column ? cell.padStart(widths[column]) : cell.padEnd(widths[column]));
  const [head, ...body] = rows.map((row) => `| ${row.map(align).join(' | ')} |`);
  const rule = `|${widths.map((width, column) => '-'.repeat(width + 1) + (column ? ':' : '-')).join('|')}|`;
  return [head, rule, ...body].join('\n');
}

const milliseconds = (result) => result?.ms.toFixed(result.ms < 1 ? 3 : result.ms < 100 ? 1 : 0) ?? '';
export const times = (ratio) => (Number.isNaN(ratio) ? '' : `${ratio.toFixed(2)}x`);

export const isFloat32 = (row) => !/-(q\d|int8)$/.test(row.workload);

export const geometricMean = (ratios) =>
  Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);

/** The mean is of the float32 workloads, if there are any. One of them without a speed-up leaves it blank. */
function speedTable(rows, threads) {
  const averaged = rows.some(isFloat32) ? rows.filter(isFloat32) : rows;
  const columns = (engine, title) => {
    const ratio = (row) => row[engine]?.ms / row.dunlin?.ms;
    const mean = geometricMean(averaged.map(ratio));
    return [
      [`${NAMES[engine]}, ms`, ...rows.map((row) => milliseconds(row[engine])), ''],
      [title, ...rows.map((row) => times(ratio(row))), times(mean)],
    ];
  };
  const [[peer, speedUp], [dunlin]] = [columns('peer', 'Speed-up'), columns('dunlin')];
  const shown = [
    [
      `Threads: ${threads}`,
      ...rows.map((row) => row.workload),
      `geometric mean${averaged.length < rows.length ? ', float32' : ''}`,
    ],
    ...(rows.some((row) => row.peer) ? [peer, dunlin, speedUp] : [dunlin]),
    ...(rows.some((row) => row.baseline) ? columns('baseline', 'Over the baseline') : []),
  ];
  return table(shown[0].map((_, line) => shown.map((column) => column[line])));
}

function floorTable(rows, rates) {
  const cells = ({ workload, floorMs, dunlin }) => [
    workload,
    floorMs.toFixed(1),
    `${Math.round((100 * floorMs) / dunlin.ms)}%`,
  ];

  return table([
    [`At ${rates.gflops.toFixed(0)} GFLOP/s and ${rates.gigabytes.toFixed(0)} GB/s`, 'Floor, ms', "Dunlin's share"],
    ...rows.filter((row) => row.floorMs && row.dunlin).map(cells),
  ]);
}

/** The worst over the thread counts, with the largest model standing for memory. */
function sizeTable(rows) {
  const largest = rows.reduce((a, b) => (b.fileBytes > a.fileBytes ? b : a));
  const same = rows.filter((row) => row.workload === largest.workload);
  const engines = Object.keys(NAMES).filter((engine) => largest[engine]);
  const worst = (field, format) => engines.map((engine) => format(Math.max(...same.map((row) => row[engine][field]))));
  const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;
  return table([
    ['', ...engines.map((engine) => NAMES[engine])],
    ['engine download, gzipped', ...worst('downloadBytes', (bytes) => `${Math.round(bytes / 1e3)} kB`)],
    [
      `peak wasm memory, ${largest.workload} (${megabytes(largest.fileBytes)})`,
      ...worst('wasmBytes', (bytes) => `${megabytes(bytes)}, ${times(bytes / largest.fileBytes)}`),
    ],
    [`creating a session, ${largest.workload}`, ...worst('createMs', (ms) => `${Math.round(ms)} ms`)],
  ]);
}

export function report({ processor, cores, card, chromium, peer, rates, rows }) {
  const timed = rows.filter((row) => !row.error);
  const withThreads = (threads) => rows.filter((row) => row.threads === threads);
  return [
    `${processor}, ${cores} cores; ${card ? `${card}; ` : ''}Chromium ${chromium}; ${NAMES.peer} ${peer}`,
    ...[...new Set(rows.map((row) => row.threads))].map((threads) => speedTable(withThreads(threads), threads)),
    ...(timed.some((row) => row.floorMs) ? [floorTable(timed, rates)] : []),
    ...(timed.length ? [sizeTable(timed)] : []),
    ...rows.filter((row) => row.error).map((row) => `FAIL ${row.workload}, threads: ${row.threads}: ${row.error}`),
  ]
    .map((part) => `${part}\n`)
    .join('\n');
}
