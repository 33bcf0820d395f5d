// Trained models in Chromium: each matches onnxruntime, and its answers make sense.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { argmax } from '../conformance/sample.mjs';
import { findCases, inChromium } from '../conformance/suite.mjs';
import { ROOT } from '../support/browser.mjs';

for (const threads of [1, 2]) {
  describe(`wasm, threads: ${threads}`, () => {
    let host;
    before(async () => {
      host = await inChromium({ threads });
    });
    after(() => host.close());

    for (const testCase of findCases('trained')) {
      test(testCase.name, async () => {
        const meaning = JSON.parse(readFileSync(join(ROOT, testCase.folder, 'meaning.json')));
        const { kind, message, kept } = await host.run(testCase, { feedback: meaning.feedback, keep: meaning.output });
        assert.equal(kind, 'matched', message);
        for (const [set, answer] of meaning.answers?.entries() ?? [])
          assert.equal(meaning.classes[argmax(kept[set])], answer);
        for (const [frame, spoken] of meaning.speech ?? [])
          assert.equal(kept[frame][0] > 0.5, spoken, `frame ${frame}`);
      });
    }
  });
}
