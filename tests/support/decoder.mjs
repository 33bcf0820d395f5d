import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { launchChromium, openPage, ROOT, serve } from './browser.mjs';
import { WEBGPU_ARGS } from './gpu.mjs';

async function generateInPage({ folder, provider, prompt, maxTokens }) {
  const ort = await import('/dist/dunlin.mjs');
  const session = await ort.InferenceSession.create(`/${folder}/model.onnx`, { executionProviders: [provider] });
  const tokens = [];
  for await (const token of ort.generate(session, prompt, { maxTokens })) tokens.push(token);
  return tokens;
}

/** Tests that in Chromium `generate` follows a case's prompt as onnxruntime did. */
export function testDecoder(folder, provider) {
  test(`${folder} generates onnxruntime's tokens on ${provider}`, async (t) => {
    const { prompt, tokens } = JSON.parse(readFileSync(join(ROOT, folder, 'meaning.json')));
    const [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
    t.after(() => Promise.all([browser.close(), server.close()]));
    const page = await openPage(browser, server.url);
    const job = { folder, provider, prompt, maxTokens: tokens.length };
    assert.deepEqual(await page.evaluate(generateInPage, job), tokens);
  });
}
