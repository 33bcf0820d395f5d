// A decoder's prompts, the reference's answers to them, and the timing of an engine on both.
import { fetchBytes } from '../../../tests/conformance/case.mjs';
import { DECODED_TOKENS, median, repeat } from '../../timing.mjs';

/** A right answer's logits may round this far from the reference's. Their deviation is about 1. */
const NEAR_TIE = 0.5;
const TIMED = { runs: 1, milliseconds: 1200 };

export const fetchJson = async (path) => JSON.parse(new TextDecoder().decode(await fetchBytes(path)));

/** Resolves to a list of `{ prompt, tokens, logits }`, shortest first. `logits[i]` chose `tokens[i]`. */
export async function readAnswers({ folder, files }) {
  async function read(name) {
    const { prompt, tokens } = await fetchJson(`${folder}/${name}`);
    const all = new Float32Array((await fetchBytes(`${folder}/${name.replace('.json', '.logits')}`)).buffer);
    const width = all.length / tokens.length;
    return { prompt, tokens, logits: tokens.map((_, i) => all.subarray(i * width, (i + 1) * width)) };
  }
  const answers = await Promise.all(files.filter((name) => /^prompt-\d+\.json$/.test(name)).map(read));
  return answers.sort((a, b) => a.prompt.length - b.prompt.length);
}

/** Throws unless the tokens are the reference's up to a near tie. After one, the two texts rightly differ. */
function checkTokens(tokens, answer) {
  if (tokens.length !== answer.tokens.length)
    throw new Error(`it gave ${tokens.length} of ${answer.tokens.length} tokens`);
  const step = tokens.findIndex((token, i) => token !== answer.tokens[i]);
  if (step < 0) return;
  const behind = answer.logits[step][answer.tokens[step]] - answer.logits[step][tokens[step]];
  if (!(behind < NEAR_TIE))
    throw new Error(`token ${step} is ${tokens[step]}, whose logit is ${behind} behind the best`);
}

/**
 * `complete(prompt)` resolves to `{ tokens, promptMs, decodingMs }`: the time to the first token, and that of the
 * DECODED_TOKENS which follow it.
 */
export async function timePrompts(complete, answers, minimums = TIMED) {
  const ms = {};
  for (const answer of answers) {
    const runs = [];
    await repeat(async () => runs.push(await complete(answer.prompt)), minimums);
    for (const { tokens } of runs) checkTokens(tokens, answer);
    ms[`prompt of ${answer.prompt.length}`] = median(runs.map(({ promptMs }) => promptMs));
    ms[`decoding after ${answer.prompt.length}`] = median(runs.map(({ decodingMs }) => decodingMs)) / DECODED_TOKENS;
  }
  return { ms };
}

export const warmUp = (complete, answers) => timePrompts(complete, answers, { runs: 1, milliseconds: 0 });
