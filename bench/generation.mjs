// Times a step of T5-small's merged decoder beside onnxruntime-web, in Chromium. The engines alternate, each round in a
// fresh page, and an engine's time is its best round.
import { parseArgs } from 'node:util';
import { launchChromium, openPage, serve } from '../tests/support/browser.mjs';
import { expectClose } from '../tests/support/expect.mjs';
import { describeCard, launchOnGpu } from './card.mjs';
import { ENGINES, WEBGPU_PEERS } from './engines.mjs';
import { table, times } from './report.mjs';

const { values: options } = parseArgs({
  options: {
    provider: { type: 'string', default: 'wasm' },
    threads: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '3' },
    model: { type: 'string', default: '.cache/generators/t5-small' },
  },
});

/** One round of one engine: the last logits, and a result for each of its loops. */
async function inPage({ script, model, threads, provider }) {
  const [ort, { openDecoder, timeLoop }] = await Promise.all([import(script), import('/bench/decoding.mjs')]);
  ort.env.wasm.numThreads = Number(threads);
  const decoder = await openDecoder(ort, (name) => `/${model}/${name}`, provider);
  const loops = {};
  for (const [name, loop] of Object.entries(decoder.loops)) loops[name] = await timeLoop(loop, 3);
  return { loops, logits: Array.from(decoder.logits) };
}

const onGpu = options.provider === 'webgpu';
const scripts = { ...(onGpu ? WEBGPU_PEERS : { 'onnxruntime-web': ENGINES.peer }), Dunlin: ENGINES.dunlin };
const [browser, server] = await Promise.all([onGpu ? launchOnGpu() : launchChromium(), serve()]);
try {
  const device = onGpu ? (await describeCard(browser, server, 'webgpu')).name : `threads: ${options.threads}`;
  const best = new Map();
  let first;
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const [engine, script] of Object.entries(scripts)) {
      const page = await openPage(browser, server.url);
      const result = await page.evaluate(inPage, { script, ...options }).finally(() => page.close());
      first ??= result;
      expectClose(result.logits, first.logits, 1e-4);
      for (const [loop, { tokens, ms }] of Object.entries(result.loops)) {
        const name = `${engine}, ${loop}`;
        if (tokens !== first.loops['by hand'].tokens) throw new Error(`${name}: the tokens differ`);
        best.set(name, Math.min(ms, best.get(name) ?? ms));
      }
    }
  }
  const peerMs = Math.min(...[...best].filter(([name]) => !name.startsWith('Dunlin')).map(([, ms]) => ms));
  const rows = [...best].map(([name, ms]) => [name, ms.toFixed(2), times(peerMs / ms)]);
  console.log(`Chromium ${browser.version()}, ${device}\n\n${table([['', 'ms a step', 'Speed-up'], ...rows])}`);
} finally {
  await Promise.all([browser.close(), server.close()]);
}
