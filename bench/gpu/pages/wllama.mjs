// A language model on wllama, which is llama.cpp. The times are its own, taken inside its worker.
import { DECODED_TOKENS } from '../../timing.mjs';
import { readAnswers, timePrompts, warmUp } from './prompts.mjs';

/** Each token is one character, as ../workloads/decoders.py writes them. */
const FIRST_CHARACTER = 0x20000;

export async function open({ engine, workload }, files) {
  const { Wllama } = await import(engine.script);
  const answers = await readAnswers(workload);
  const log = [];
  const keep = (...words) => log.push(words.join(' '));
  const wasm = new URL('wasm/wllama.wasm', new URL(engine.script, location.href)).href;
  const wllama = new Wllama({ default: wasm }, { logger: { debug: keep, log: keep, warn: keep, error: keep } });
  wllama.setCompat(null); // which it would fetch from a CDN
  const n_ctx = answers.at(-1).prompt.length + 2 * DECODED_TOKENS;
  await wllama.loadModel([files['model.gguf']], { n_ctx, n_parallel: 1, n_threads: 1 });
  if (!log.some((line) => /WebGPU\S* model buffer size/.test(line)))
    throw new Error(`its weights are not on the GPU: ${log.filter((line) => /gpu|buffer/i.test(line)).join('; ')}`);

  async function complete(prompt) {
    const request = {
      prompt: String.fromCodePoint(...prompt.map((token) => FIRST_CHARACTER + token)),
      max_tokens: DECODED_TOKENS + 1,
      temperature: 0,
      top_k: 1,
      ignore_eos: true,
      cache_prompt: false,
    };
    const { choices, timings } = await wllama.createCompletion(request);
    if (timings.prompt_n !== prompt.length) throw new Error(`it read ${timings.prompt_n} of ${prompt.length} tokens`);
    const tokens = Array.from(choices[0].text, (character) => character.codePointAt(0) - FIRST_CHARACTER);
    return { tokens, promptMs: timings.prompt_ms, decodingMs: timings.predicted_ms };
  }
  await warmUp(complete, answers);
  return { time: () => timePrompts(complete, answers) };
}
