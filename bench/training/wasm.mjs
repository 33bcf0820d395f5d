// Times a training step of the U-Net on wasm in Chromium, by the method of ../run.mjs. onnxruntime-web cannot train,
// so its forward pass is the yardstick.
import { parseArgs } from 'node:util';
import { launchChromium, openPage, serve } from '../../tests/support/browser.mjs';
import { table } from '../report.mjs';
import { largestDifference } from './task.mjs';

const ENGINES = { peer: '/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs', dunlin: '/dist/dunlin.mjs' };

const { values: options } = parseArgs({
  options: {
    sizes: { type: 'string', default: '300' },
    threads: { type: 'string', default: '1,2' },
    rounds: { type: 'string', default: '3' },
  },
});
const numbers = (list) => list.split(',').map(Number);

const [browser, server] = [await launchChromium(), await serve()];

async function compare(size, threads) {
  const best = {};
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const [name, engine] of Object.entries(ENGINES)) {
      const page = await openPage(browser, server.url);
      const job = { engine, size, threads };
      const result = await page.evaluate(async (job) => (await import('/bench/training/page.mjs')).measure(job), job);
      await page.close();
      if (!(best[name]?.ms < result.ms)) best[name] = result;
    }
  }
  const { peer, dunlin } = best;
  largestDifference(dunlin.logits, peer.logits);
  const figures = [peer.ms.toFixed(0), dunlin.ms.toFixed(0), (dunlin.ms / peer.ms).toFixed(2)];
  return [`U-Net ${size}, threads: ${threads}`, ...figures, (dunlin.peakBytes / 1e6).toFixed(0)];
}

try {
  const rows = [['', "onnxruntime-web's forward pass, ms", "Dunlin's step, ms", 'In forward passes', 'Peak MB']];
  for (const size of numbers(options.sizes)) {
    for (const threads of numbers(options.threads)) rows.push(await compare(size, threads));
  }
  console.log(table(rows));
} finally {
  await Promise.all([browser.close(), server.close()]);
}
