// Forests of 500 trees in Node, on Dunlin and on onnxruntime-web: many rows at once, and one. The answers must agree.
import { readFileSync } from 'node:fs';
import * as peer from 'onnxruntime-web';
import * as dunlin from '../dist/dunlin.mjs';
import { count, pick, readOptions } from './options.mjs';
import { table, times } from './report.mjs';
import { check, median, repeat } from './timing.mjs';

const [FOLDER, FEATURES, ROUNDS] = ['.cache/forests', 20, 3];
const FORESTS = ['scikit-learn', 'xgboost', 'lightgbm'];

const options = readOptions(
  { forests: [FORESTS.join(), 'which to time'], threads: ['1', 'for each engine'] },
  '`make bench-forest` trains the forests first.',
);
const rows = new Float32Array(new Uint8Array(readFileSync(`${FOLDER}/rows.f32`)).buffer);

async function open(ort, bytes) {
  ort.env.wasm.numThreads = count('threads', options.threads);
  return { ort, session: await ort.InferenceSession.create(bytes) };
}

/** Each run of one row takes the next row, so that its path is not left in the cache. */
function feedsOf(ort, length, run) {
  const first = (run * length * FEATURES) % rows.length;
  return { X: new ort.Tensor('float32', rows.subarray(first, first + length * FEATURES), [length, FEATURES]) };
}

/** The engines take turns, and each gives the best of its rounds' medians. */
async function timeBoth(engines, length) {
  const best = engines.map(() => Infinity);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, { ort, session }] of engines.entries()) {
      const timed = await repeat((run) => session.run(feedsOf(ort, length, run)), { runs: 2, milliseconds: 400 });
      best[i] = Math.min(best[i], median(timed.times));
    }
  }
  return best;
}

/** A row whose two classes tie may go either way, so the scores are compared and not the labels. */
async function checkAgreement(engines, length) {
  const [ours, theirs] = await Promise.all(engines.map(({ ort, session }) => session.run(feedsOf(ort, length, 0))));
  const name = engines[0].session.outputNames.at(-1);
  check(ours, { [name]: theirs[name] }, 'elementwise 1e-3 1e-5');
}

const lines = [['Forest', 'Work', 'Dunlin, ms', 'onnxruntime-web, ms', 'Speed-up']];
for (const name of pick('forests', options.forests, FORESTS)) {
  const bytes = readFileSync(`${FOLDER}/${name}.onnx`);
  const engines = [await open(dunlin, bytes), await open(peer, bytes)];
  const add = (work, [ours, theirs]) =>
    lines.push([name, work, ours.toPrecision(3), theirs.toPrecision(3), times(theirs / ours)]);
  await checkAgreement(engines, rows.length / FEATURES);
  add('10,000 rows', await timeBoth(engines, rows.length / FEATURES));
  add('one row', await timeBoth(engines, 1));
  for (const { session } of engines) await session.release();
}
console.log(table(lines));
