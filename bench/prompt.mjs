// Times trained SmolLM2-135M from onnxruntime-genai's builder in Chromium, on one thread: a prompt, and then decoding.
// Both engines are run by hand, so both give the logits of every token of the prompt.
import { launchChromium, openPage, serve } from '../tests/support/browser.mjs';
import { describeCard, launchOnGpu } from './card.mjs';
import { ENGINES } from './engines.mjs';
import { count, readOptions } from './options.mjs';

const given = readOptions(
  { rounds: ['3', 'the rounds of each engine'], provider: ['wasm', 'or webgpu, on which Dunlin runs alone'] },
  'Each round has a fresh page.',
);
const onGpu = given.provider === 'webgpu';
const CONTESTANTS = {
  ...(!onGpu && { 'onnxruntime-web': { script: ENGINES.peer } }),
  Dunlin: { script: ENGINES.dunlin },
  "Dunlin, `precision: 'exact'`": { script: ENGINES.dunlin, options: { precision: 'exact' } },
};

async function measure({ script, options, provider }) {
  const [ort, { openReader, perplexity, tokensOfText }, { median, repeat }] = await Promise.all(
    [script, '/tests/chat/reading.mjs', '/bench/timing.mjs'].map((path) => import(path)),
  );
  ort.env.wasm.numThreads = 1;
  if (provider === 'webgpu') await (await import('/tests/support/tuning.mjs')).calibrate(ort);
  const [tokens, read] = [await tokensOfText(), await openReader(ort, { executionProviders: [provider], ...options })];
  const { logits } = await read(tokens);
  const prompts = await repeat(() => read(tokens), { runs: 1, milliseconds: 2000 });
  let { past } = prompts.last;
  const step = async (i) => {
    ({ past } = await read([tokens[i]], past));
  };
  const steps = await repeat(step, { runs: 16, milliseconds: 0 });
  const rates = { prompt: (1000 * tokens.length) / median(prompts.times), decoding: 1000 / median(steps.times) };
  return { ...rates, length: tokens.length, perplexity: perplexity(logits, tokens) };
}

const [browser, server, results] = [await (onGpu ? launchOnGpu() : launchChromium()), await serve(), {}];
try {
  if (onGpu) console.log(`${(await describeCard(browser, server, 'webgpu')).name}\n`);
  for (let round = 0; round < count('rounds', given.rounds); round++) {
    for (const [name, contestant] of Object.entries(CONTESTANTS)) {
      const page = await openPage(browser, server.url);
      results[name] = [
        ...(results[name] ?? []),
        await page.evaluate(measure, { ...contestant, provider: given.provider }).finally(() => page.close()),
      ];
    }
  }
} finally {
  await Promise.all([browser.close(), server.close()]);
}
console.log(
  `| Engine | Prompt of ${results.Dunlin[0].length}, tokens/s | Decoding, tokens/s | Perplexity |\n|---|--:|--:|--:|`,
);
for (const [name, rounds] of Object.entries(results)) {
  const best = (key) => Math.max(...rounds.map((round) => round[key])).toFixed(1);
  console.log(`| ${name} | ${best('prompt')} | ${best('decoding')} | ${rounds[0].perplexity.toFixed(3)} |`);
}
