// Draws the README's chart from the results of run.mjs: node bench/chart.mjs > docs/speed.svg
import { readFileSync } from 'node:fs';
import { isFloat32 } from './report.mjs';

const [LEFT, TOP, ROW, BAR, UNIT, WIDTH] = [110, 46, 36, 13, 110, 720];
const COLOURS = ['#1f6f78', '#e0913a'];

const { rows: all, peer, chromium } = JSON.parse(readFileSync(process.argv[2] ?? 'build/bench.json', 'utf8'));
const rows = all.filter(isFloat32);
const workloads = [...new Set(rows.map((row) => row.workload))];
const counts = [...new Set(rows.map((row) => row.threads))].slice(0, COLOURS.length);
const bottom = TOP + workloads.length * ROW;

const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;
const box = (x, y, width, fill) => `<rect x="${x}" y="${y}" width="${width}" height="${BAR}" fill="${fill}"/>`;

function bar(row) {
  const series = counts.indexOf(row.threads);
  const ratio = row.peer.ms / row.dunlin.ms;
  const [y, length] = [TOP + workloads.indexOf(row.workload) * ROW + series * (BAR + 1), Math.round(ratio * UNIT)];
  return box(LEFT, y, length, COLOURS[series]) + text(LEFT + length + 5, y + 11, `${ratio.toFixed(1)}x`);
}

const key = (count, i) =>
  box(WIDTH - 200 + 95 * i, 12, BAR, COLOURS[i]) +
  text(WIDTH - 182 + 95 * i, 23, `${count} thread${count > 1 ? 's' : ''}`);

console.log(
  [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 22}" font-family="sans-serif" font-size="12">`,
    '<title>Speed-up over onnxruntime-web</title><rect width="100%" height="100%" fill="white"/>',
    text(12, 23, `Speed-up over onnxruntime-web ${peer}, Chromium ${chromium.split('.')[0]}`, 'font-weight="bold"'),
    ...counts.map(key),
    ...workloads.map((name, i) => text(LEFT - 8, TOP + i * ROW + 18, name, 'text-anchor="end"')),
    ...rows.filter((row) => counts.includes(row.threads)).map(bar),
    `<path d="M${LEFT + UNIT} ${TOP - 6}V${bottom}" stroke="black" stroke-dasharray="3"/>`,
    text(LEFT + UNIT, bottom + 14, 'onnxruntime-web', 'text-anchor="middle"'),
    '</svg>',
  ].join('\n'),
);
