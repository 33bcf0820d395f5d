// Times a step of T5-small's merged decoder beside onnxruntime-web: on wasm in Chromium, or on WebGPU in Node. The
// engines alternate, and an engine's time is its best round.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { expectClose } from '../tests/support/expect.mjs';
import { decodeOnce, LONGEST, openDecoder, SHORTEST, timeLoop } from './decoding.mjs';
import { table, times } from './report.mjs';

const { values: options } = parseArgs({
  options: {
    provider: { type: 'string', default: 'wasm' },
    threads: { type: 'string', default: '1' },
    rounds: { type: 'string', default: '3' },
    model: { type: 'string', default: '.cache/generators/t5-small' },
  },
});

/** Each back end gives `round(engine)`, which resolves to the last logits and a result for each loop. */
async function inChromium() {
  const { launchChromium, openPage, serve } = await import('../tests/support/browser.mjs');
  const scripts = { peer: '/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs', dunlin: '/dist/dunlin.mjs' };
  const [browser, server] = await Promise.all([launchChromium(), serve()]);
  async function inPage({ script, model, threads }) {
    const [ort, { openDecoder, timeLoop }] = await Promise.all([import(script), import('/bench/decoding.mjs')]);
    ort.env.wasm.numThreads = Number(threads);
    const decoder = await openDecoder(ort, (name) => `/${model}/${name}`, 'wasm');
    const loops = {};
    for (const [name, loop] of Object.entries(decoder.loops)) loops[name] = await timeLoop(loop, 3);
    return { loops, logits: Array.from(decoder.logits) };
  }
  return {
    title: `Chromium ${browser.version()}, threads: ${options.threads}`,
    async round(engine) {
      const page = await openPage(browser, server.url);
      return page.evaluate(inPage, { script: scripts[engine], ...options }).finally(() => page.close());
    },
    close: () => Promise.all([browser.close(), server.close()]),
  };
}

async function onDawn() {
  const { countCalls, loadPeer, realAdapter } = await import('./gpu-engines.mjs');
  const { info } = await realAdapter();
  const dunlin = await import('../dist/dunlin.mjs');
  dunlin.env.wasm.numThreads = 1;
  const read = (name) => readFile(join(options.model, name));
  const decoders = {
    peer: await openDecoder(await loadPeer(), read, 'webgpu'),
    dunlin: await openDecoder(dunlin, read, 'webgpu'),
  };
  return {
    title: `${info.device}, Node ${process.version}`,
    async round(engine) {
      const loops = {};
      for (const [name, loop] of Object.entries(decoders[engine].loops))
        loops[name] = { ...(await timeLoop(loop, 5)), ...(await decodeOnce(loop, countCalls)).result };
      return { loops, logits: decoders[engine].logits };
    },
  };
}

const host = await (options.provider === 'wasm' ? inChromium() : onDawn());
const best = new Map();
try {
  for (let round = 0; round < Number(options.rounds); round++) {
    const results = { peer: await host.round('peer'), dunlin: await host.round('dunlin') };
    expectClose(results.dunlin.logits, results.peer.logits, 1e-4);
    for (const [engine, { loops }] of Object.entries(results)) {
      for (const [loop, result] of Object.entries(loops)) {
        const name = `${engine === 'peer' ? 'onnxruntime-web' : 'Dunlin'}, ${loop}`;
        if (result.tokens !== results.peer.loops['by hand'].tokens) throw new Error(`${name}: the tokens differ`);
        if (!(best.get(name)?.ms < result.ms)) best.set(name, result);
      }
    }
  }
} finally {
  await host.close?.();
}
const [peer] = best.values();
const perStep = (count) => (count === undefined ? '' : (count / (LONGEST - SHORTEST)).toFixed(1));
const rows = [...best].map(([name, { ms, dispatches, submits }]) => [
  name,
  ms.toFixed(2),
  times(peer.ms / ms),
  perStep(dispatches),
  perStep(submits),
]);
console.log(`${host.title}\n\n${table([['', 'ms a step', 'Speed-up', 'Dispatches', 'Submits'], ...rows])}`);
process.exit(0);
