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
