// examples/chat, on a tiny model.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { TINY_CHAT } from '../chat/tiny.mjs';
import { useChromium } from '../support/browser.mjs';
import { faultyFile } from '../support/faulty.mjs';

// The page gives no seed, and some draws say nothing or never end.
const SEEDED_WORKER = `Math.random = () => 0.5;\n${readFileSync('examples/chat/worker.js')}`;

const visit = useChromium({ before, after });

test('the chat page answers in a worker, and keeps its conversation through errors, a reload and an outage', async (t) => {
  const files = Object.entries(TINY_CHAT).map(([name, bytes]) => [`/model/${name}`, faultyFile(Buffer.from(bytes))]);
  const routes = Object.fromEntries(files.map(([path, file]) => [path, file.serve]));
  routes['/examples/chat/worker.js'] = SEEDED_WORKER;
  const { page } = await visit(t, { routes }, '/examples/chat/?model=/model/');
  const turns = () => page.locator('#turns li').allTextContents();
  const finished = () => page.getByRole('button', { name: 'Send' }).waitFor();
  async function say(text) {
    await page.fill('#message', text);
    await page.press('#message', 'Enter');
    await finished();
  }

  await say('   ');
  assert.equal(await page.textContent('#status'), 'Write a message first.');
  await say('<b>Hi</b>');
  assert.equal(await page.textContent('#status'), '');
  const conversation = await turns();
  assert.deepEqual([conversation.length, conversation[0], await page.locator('#turns b').count()], [2, '<b>Hi</b>', 0]);
  assert.ok(Number(await page.textContent('#length')) > 17);
  assert.ok(page.workers().some((worker) => worker.url().endsWith('chat/worker.js')));

  await say('a'.repeat(300));
  assert.match(await page.textContent('#status.error'), /this model takes 256 tokens/);
  assert.deepEqual([await turns(), await page.inputValue('#message')], [conversation, 'a'.repeat(300)]);

  for (const [, file] of files) file.down = true;
  await page.reload();
  assert.deepEqual(await turns(), conversation);
  await page.click('#again');
  await finished();
  assert.doesNotMatch(await page.textContent('#status'), /cannot/);
  assert.ok(Number(await page.textContent('#length')) > 17);

  await page.click('#edit');
  assert.deepEqual([await turns(), await page.inputValue('#message')], [[], '<b>Hi</b>']);
});
