// Trained SmolLM2-135M-Instruct, as onnxruntime-genai's builder writes it, in Chromium.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { assertBirds, BIRD } from '../chat/schemas.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });
const QUESTIONS = ['What is the capital of France?', 'And of Italy?', 'Name one river in the first of those cities.'];

async function openChat(t, precision = 'auto') {
  const { page } = await visit(t);
  await page.evaluate(async (precision) => {
    const { Chat } = await import('/dist/dunlin-chat.mjs');
    globalThis.open = () =>
      Chat.create('/.cache/chat/smollm2/', { executionProviders: ['wasm'], cache: false, precision });
    globalThis.answer = async (chat, messages, options) =>
      (await Array.fromAsync(chat.reply(messages, options))).join('');
  }, precision);
  return page;
}

/** Gives each turn as a chat that keeps its context answers it, and as a new one does. */
async function converse(t, precision) {
  const turns = await (await openChat(t, precision)).evaluate(async (questions) => {
    const [chat, messages, turns] = [await open(), [], []];
    async function turn(chat) {
      const [held, start, turn] = [chat.context.tokens, performance.now(), {}];
      const processLogits = (_, tokens) => {
        turn.firstMs ??= performance.now() - start;
        turn.shared ??= tokens.findIndex((token, i) => token !== held[i]);
        turn.tokens = tokens;
      };
      const content = await answer(chat, messages, { maxTokens: 24, processLogits });
      return { content, ...turn, ...chat.report };
    }
    for (const content of questions) {
      messages.push({ role: 'user', content });
      const fresh = await open();
      turns.push({ kept: await turn(chat), fresh: await turn(fresh) });
      await fresh.release();
      messages.push({ role: 'assistant', content: turns.at(-1).kept.content });
    }
    return turns;
  }, QUESTIONS);
  assert.match(turns[0].kept.content, /Paris/);
  assert.match(turns[1].kept.content, /Rome/);
  for (const [i, { kept, fresh }] of turns.entries()) {
    assert.equal(kept.shared, turns[i - 1]?.kept.tokens.length ?? 0);
    const times = `${kept.firstMs.toFixed(0)} ms to the first token, and ${fresh.firstMs.toFixed(0)} from nothing`;
    t.diagnostic(`${kept.content} (${kept.promptTokens - kept.shared} new tokens of ${kept.promptTokens}; ${times})`);
  }
  return turns;
}

test('a later turn finds all of the earlier ones in the context', (t) => converse(t, 'auto'));

// Rounding activations to 8 bits magnifies the last bits by which a prompt's sums differ from a step's.
test("with precision: 'exact', three turns have the tokens of runs from nothing", async (t) => {
  for (const { kept, fresh } of await converse(t, 'exact'))
    assert.deepEqual([kept.content, kept.tokens], [fresh.content, fresh.tokens]);
});

test('a hundred seeded draws under a schema all parse and validate', async (t) => {
  const replies = await (await openChat(t)).evaluate(async (schema) => {
    const [chat, replies] = [await open(), []];
    const messages = [{ role: 'user', content: 'Describe a shore bird as JSON.' }];
    for (let seed = 0; seed < 100; seed++) replies.push(await answer(chat, messages, { schema, temperature: 1, seed }));
    return replies;
  }, BIRD);
  assertBirds(replies);
  t.diagnostic(replies.slice(0, 2).join(' '));
});

test("8-bit activations keep the perplexity within 1% of precision: 'exact'", async (t) => {
  const [rounded, exact] = await (await visit(t)).page.evaluate(async () => {
    const [ort, reading] = [await import('/dist/dunlin.mjs'), await import('/tests/chat/reading.mjs')];
    const [tokens, results] = [await reading.tokensOfText(), []];
    for (const precision of ['auto', 'exact']) {
      const read = await reading.openReader(ort, { executionProviders: ['wasm'], precision });
      results.push(reading.perplexity((await read(tokens)).logits, tokens));
    }
    return results;
  });
  t.diagnostic(`${rounded} against ${exact}`);
  assert.notEqual(rounded, exact);
  assert.ok(Math.abs(rounded / exact - 1) < 0.01);
});
