// Times trained SmolLM2-135M from onnxruntime-genai's builder on one thread of Chromium: a prompt, and then decoding.
// Both engines are run by hand, so both give the logits of every token of the prompt.
import { launchChromium, openPage, serve } from '../tests/support/browser.mjs';
import { ENGINES } from './engines.mjs';
import { count, readOptions } from './options.mjs';

const given = readOptions({ rounds: ['3', 'the rounds of each engine'] }, 'Each round has a fresh page.');
const CONTESTANTS = {
  'onnxruntime-web': { script: ENGINES.peer },
  Dunlin: { script: ENGINES.dunlin },
  "Dunlin, `precision: 'exact'`": { script: ENGINES.dunlin, options: { precision: 'exact' } },
};

async function measure({ script, options }) {
  const [ort, { openReader, perplexity, tokensOfText }, { median, repeat }] = await Promise.all(
    [script, '/tests/chat/reading.mjs', '/bench/timing.mjs'].map((path) => import(path)),
  );
  ort.env.wasm.numThreads = 1;
  const [tokens, read] = [await tokensOfText(), await openReader(ort, { executionProviders: ['wasm'], ...options })];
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

const [browser, server, results] = [await launchChromium(), await serve(), {}];
try {
  for (let round = 0; round < count('rounds', given.rounds); round++) {
    for (const [name, contestant] of Object.entries(CONTESTANTS)) {
      const page = await openPage(browser, server.url);
      results[name] = [...(results[name] ?? []), await page.evaluate(measure, contestant).finally(() => page.close())];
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
