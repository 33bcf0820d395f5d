// Times each operator beside onnxruntime-web on one thread of Chromium, and lists the worst ratios.
import { cpus } from 'node:os';
import { launchChromium, openPage, serve } from '../../tests/support/browser.mjs';
import { ENGINES } from '../engines.mjs';
import { count, readOptions, saveJson } from '../options.mjs';
import { CATALOGUE } from './catalogue.mjs';

const LARGER = 10;
const SLOW = 1.5;

const options = readOptions(
  {
    filter: ['', 'a regular expression for the entries to time'],
    rounds: ['3', 'the rounds of each engine'],
    milliseconds: ['40', 'the length of a round'],
    'one-size': [false, `leave out the runs at ${LARGER} times the work`],
    all: [false, 'list every entry, and not only the slow ones'],
    json: ['build/bench-operators.json', 'where the times are saved'],
  },
  `The entries are ${Object.keys(CATALOGUE).join('; ')}.`,
);
const timing = { rounds: count('rounds', options.rounds), milliseconds: count('milliseconds', options.milliseconds) };

const names = Object.keys(CATALOGUE).filter((name) => name.match(options.filter));

function measure(page, name, size, settings) {
  const job = { ...timing, ...settings, scripts: ENGINES, name, size };
  return page.evaluate(async (job) => (await import('/bench/operators/page.mjs')).measure(job), job);
}

async function compare(page, name) {
  try {
    const { peer, dunlin } = await measure(page, name, 1);
    const row = { name, peer, dunlin, ratio: dunlin / peer };
    if (options['one-size']) return row;
    const larger = await measure(page, name, LARGER);
    return { ...row, growth: larger.dunlin / dunlin, peerGrowth: larger.peer / peer };
  } catch (error) {
    return { name, error: error.message.split('\n')[0] };
  }
}

function report(rows) {
  const timed = rows.filter(({ error }) => !error).sort((a, b) => b.ratio - a.ratio);
  const isSlow = ({ ratio, growth = 0 }) => ratio > SLOW || growth > SLOW * LARGER;
  const cells = ({ peer, dunlin, ratio, growth, peerGrowth }) =>
    [peer, dunlin, ratio, growth, peerGrowth].map((value) => value?.toPrecision(3) ?? '');
  const mean = Math.exp(timed.reduce((sum, { ratio }) => sum + Math.log(ratio), 0) / timed.length);
  return [
    `| Entry | Peer, ms | Dunlin, ms | Ratio | Growth at ${LARGER} times the work | The peer's |\n|---|--:|--:|--:|--:|--:|`,
    ...timed.filter((row) => options.all || isSlow(row)).map((row) => `| ${[row.name, ...cells(row)].join(' | ')} |`),
    `\n${timed.length} entries on ${cpus()[0].model}. Dunlin takes ${mean.toFixed(2)} of the peer's time (geometric mean).`,
    ...rows.filter(({ error }) => error).map(({ name, error }) => `${name} was not timed: ${error}`),
  ].join('\n');
}

const [browser, server] = [await launchChromium(), await serve()];
try {
  const page = await openPage(browser, server.url);
  const rows = [];
  // A browser compiles well only what it has seen run, so every entry is run before any is timed.
  for (const name of names) await measure(page, name, 1, { rounds: 1 }).catch(() => {});
  for (const name of names) rows.push(await compare(page, name));
  saveJson(options.json, rows);
  console.log(report(rows));
  process.exitCode = rows.some(({ error }) => error) ? 1 : 0;
} finally {
  await Promise.all([browser.close(), server.close()]);
}
