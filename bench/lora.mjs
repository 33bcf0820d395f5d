// Times a LoRA step of the builder's 4-bit SmolLM2-135M in Chromium: rank 8, on every projection. The first step, which
// makes the plan, is given apart from the best of the others.
import { parseArgs } from 'node:util';
import { launchChromium, openPage, serve } from '../tests/support/browser.mjs';
import { describeCard, launchOnGpu } from './card.mjs';
import { table } from './report.mjs';

const { values: options } = parseArgs({
  options: {
    provider: { type: 'string', default: 'wasm' },
    threads: { type: 'string', default: '1,2' },
    tokens: { type: 'string', default: '256' },
    steps: { type: 'string', default: '4' },
    model: { type: 'string', default: '.cache/chat/smollm2/model.onnx' },
  },
});

async function inPage({ provider, threads, tokens, steps, model }) {
  const [dunlin, { trainInPage }] = await Promise.all([import('/dist/dunlin.mjs'), import('/tests/adapters/page.mjs')]);
  dunlin.env.wasm.numThreads = Number(threads);
  const batch = { input_ids: [Array.from({ length: Number(tokens) }, (_, i) => 2 + ((i * i) % 83))] };
  const result = await trainInPage(dunlin, {
    model: `/${model}`,
    options: { loss: 'causal-lm', lora: { rank: 8, alpha: 16, targets: ['*_proj'] }, executionProviders: [provider] },
    batches: Array(Number(steps)).fill(batch),
  });
  return result.steps;
}

function rowOf(name, [first, ...rest]) {
  if (!(rest.at(-1)?.loss < first.loss)) throw new Error(`${name}: the loss did not fall`);
  const ms = Math.min(...rest.map((step) => step.ms));
  return [
    name,
    ...[first.ms, ms, (1000 * options.tokens) / ms, rest.at(-1).peakBytes / 1e6].map((figure) => figure.toFixed(0)),
  ];
}

const onGpu = options.provider === 'webgpu';
const [browser, server] = await Promise.all([onGpu ? launchOnGpu() : launchChromium(), serve()]);
try {
  const card = onGpu && (await describeCard(browser, server, 'webgpu')).name;
  const rows = [['', 'First step, ms', 'Step, ms', 'Tokens a second', 'Peak MB']];
  for (const threads of onGpu ? ['1'] : options.threads.split(',')) {
    const page = await openPage(browser, server.url);
    const steps = await page.evaluate(inPage, { ...options, threads }).finally(() => page.close());
    rows.push(rowOf(card || `threads: ${threads}`, steps));
  }
  console.log(`Chromium ${browser.version()}, ${options.tokens} tokens\n\n${table(rows)}`);
} finally {
  await Promise.all([browser.close(), server.close()]);
}
