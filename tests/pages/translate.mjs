// The checks of examples/translate, with the tiny random T5 and a letter for each of its tokens.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { ROOT } from '../support/browser.mjs';
import { expectError, expectNoError, press } from './visitor.mjs';

const PAGE = '/examples/translate/';
const TINY_T5 = 'tests/generation/tiny-t5';
const DECODER = 'decoder_model_merged.onnx';

const TOKENS = ['<pad>', '</s>', '<unk>', ...'abcdefghijklmnopqrstuvwxyz0123456789.,:!?-()%'];
const TOKENIZER = {
  added_tokens: TOKENS.slice(0, 3).map((content, id) => ({ id, content, special: true })),
  normalizer: { type: 'Lowercase' },
  pre_tokenizer: { type: 'WhitespaceSplit' },
  post_processor: null,
  decoder: { type: 'Fuse' },
  model: { type: 'Unigram', unk_id: 2, vocab: TOKENS.map((token) => [token, -1]) },
};

async function open({ visit, device }, routes) {
  const page = await visit(PAGE, {
    mounts: { '/': ROOT, [`${PAGE}model/`]: TINY_T5 },
    routes: {
      [`${PAGE}model/tokenizer.json`]: JSON.stringify(TOKENIZER),
      [`${PAGE}model/tokenizer_config.json`]: '{}',
      ...routes,
    },
  });
  await page.selectOption('#provider', device.backend);
  return page;
}

async function translate(page, text) {
  await page.fill('#source', text);
  await press(page, 'Translate');
  await page.getByText('Done.').waitFor();
  return page.textContent('#translation');
}

export const TRANSLATE = {
  async 'translate: each sentence is translated by itself, and paragraphs stay'(visitor) {
    const page = await open(visitor);
    const sentences = ['Dr. Quill saw 3.5 birds.', 'Why?', 'The tide is out!', 'Go.', 'It was cold.', 'We left'];
    if (visitor.device.isSlow) sentences.length = 2;
    const alone = [];
    for (const sentence of sentences) alone.push(await translate(page, sentence));
    assert.ok(new Set(alone).size > 1 && alone.every((text) => !/\s\w/.test(text)));
    const layOut = ([first, ...rest]) => `${first}\n\n* * *\n${rest.join(' ')}`;
    assert.equal(await translate(page, layOut(sentences)), layOut(alone));
  },

  async 'translate: a blank or long text is refused, with no old answer left'(visitor) {
    const page = await open(visitor);
    assert.notEqual(await translate(page, 'Go.'), '');
    const refusals = [
      ['   ', /Type some English/],
      ['The tide is out. '.repeat(750), /2,000 characters at a time, and this is 12,750/],
      ['tide '.repeat(81), /more than 80 words/],
    ];
    for (const [text, message] of refusals) {
      await page.fill('#source', text);
      await press(page, 'Translate');
      await expectError(page, message, '#source');
      assert.equal(await page.textContent('#translation'), '');
    }
    await translate(page, 'Go.');
    await expectNoError(page);
  },

  async 'translate: a download shows its progress, and Stop ends it'(visitor) {
    const bytes = readFileSync(`${TINY_T5}/${DECODER}`);
    let closed;
    function stall(_, response) {
      closed = once(response, 'close');
      response.writeHead(200, { 'Content-Length': bytes.length }).write(bytes.subarray(0, bytes.length / 2));
    }
    const page = await open(visitor, { [`${PAGE}model/${DECODER}`]: stall });
    await press(page, 'Translate');
    await page.getByText('Loading the decoder: 41 kB of 82 kB').waitFor();
    assert.ok(Math.abs((await page.locator('#progress').evaluate((bar) => bar.position)) - 0.5) < 0.1);
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    await closed;
    assert.ok(await page.isHidden('#progress'));
  },

  async 'translate: a reload downloads the model no second time'(visitor) {
    const bytes = readFileSync(`${TINY_T5}/${DECODER}`);
    let hasSent = false;
    function sendBodyOnce(_, response) {
      response.writeHead(200, { 'Content-Length': bytes.length, ETag: '"1"' }).flushHeaders();
      if (!hasSent) response.end(bytes);
      hasSent = true;
    }
    const page = await open(visitor, { [`${PAGE}model/${DECODER}`]: sendBodyOnce });
    const answer = await translate(page, 'Go.');
    await page.reload();
    await page.selectOption('#provider', visitor.device.backend);
    assert.equal(await translate(page, 'Go.'), answer);
  },
};
