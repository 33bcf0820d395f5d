// LoRA beside PEFT: on each family of decoders, and on trained SmolLM2 in Chromium.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { InferenceSession } from 'dunlin';
import * as peft from '../adapters/peft.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

for (const family of ['llama', 'qwen3', 'gemma3', 'lfm2', 'qwen3.5']) {
  test(`${family} follows PEFT, and takes its adapter`, async (t) => {
    const folder = `.cache/adapters/families/${family}-int4-cpu`;
    const expected = peft.expectedIn(folder);
    await peft.followPeft(t, expected, 'wasm');
    const session = await peft.open(t, InferenceSession, expected.model);
    await session.setAdapter(...peft.filesIn(folder));
    await peft.expectAnswers(session, expected);
  });
}

const SMOLLM2 = '.cache/adapters/smollm2';

/** Trains, and then gives the chat's answers: as it was, with that adapter, with PEFT's, and with none again. */
async function teach({ folder, options, batches, questions }) {
  const [dunlin, { trainInPage, SMOLLM2 }] = [
    await import('/dist/dunlin.mjs'),
    await import('/tests/adapters/page.mjs'),
  ];
  const { weights, ...training } = await trainInPage(dunlin, { options, batches });
  const { Chat } = await import('/dist/dunlin-chat.mjs');
  const chat = await Chat.create(`${SMOLLM2}/`, { executionProviders: ['wasm'], cache: false });
  const fromPeft = ['adapter_model.safetensors', 'adapter_config.json'].map((name) => `/${folder}/${name}`);
  const rounds = [];
  for (const adapter of [[null], [weights], fromPeft, [null]]) {
    await chat.session.setAdapter(...adapter);
    rounds.push([]);
    for (const content of questions) {
      const reply = chat.reply([{ role: 'user', content }], { temperature: 0, maxTokens: 12 });
      rounds.at(-1).push((await Array.fromAsync(reply)).join(''));
    }
  }
  return { ...training, rounds };
}

test('4-bit SmolLM2 learns as in PEFT, in under 700 MB at 256 tokens, and its chat then answers so', async (t) => {
  const expected = peft.expectedIn(SMOLLM2);
  assert.ok(expected.batches.every(({ input_ids: [row] }) => row.length === 256));
  const { page } = await visit(t);
  const { steps, reservedBytes, rounds } = await page.evaluate(teach, { folder: SMOLLM2, ...expected });
  const [plain, taught, taughtByPeft, restored] = rounds;
  const largest = Math.max(...steps.map(({ loss }, step) => Math.abs(loss - expected.losses[step])));
  t.diagnostic(`the loss goes from ${steps[0].loss} to ${steps.at(-1).loss}, within ${largest} of PEFT's`);
  t.diagnostic(`the memory has ${reservedBytes} bytes; "${plain[0]}" became "${taught[0]}"`);
  assert.ok(largest < 1e-3 && reservedBytes < 700e6);
  assert.notDeepEqual(plain, expected.answers);
  assert.deepEqual([taught, taughtByPeft, restored], [expected.answers, expected.answers, plain]);
});
