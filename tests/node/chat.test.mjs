// dunlin/chat and `dunlin chat`, on a tiny model. tests/models/chat.test.mjs has a trained one.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { env, generate } from 'dunlin';
import { Chat } from 'dunlin/chat';
import { serve } from '../../scripts/server.mjs';
import { assertBirds, BIRD } from '../chat/schemas.mjs';
import { saying, TEMPLATE, TINY_CHAT, tokensOf } from '../chat/tiny.mjs';
import { COMMAND } from '../support/command.mjs';
import { faultyFile } from '../support/faulty.mjs';
import { folderWith } from '../support/folder.mjs';

env.wasm.numThreads = 1;
const ON_WASM = { executionProviders: ['wasm'] };
const HELLO = [{ role: 'user', content: 'Hi' }];

const without = (name, files = TINY_CHAT) => Object.fromEntries(Object.entries(files).filter(([key]) => key !== name));

async function open(t, files = TINY_CHAT, options = {}) {
  const chat = await Chat.create(folderWith(t, files), { ...ON_WASM, ...options });
  t.after(() => chat.release());
  return chat;
}

async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

const answer = async (chat, messages, options) => (await collect(chat.reply(messages, options))).join('');

test('the prompt is what the template writes, and the reply is what generate gives for it', async (t) => {
  const chat = await open(t);
  const prompt = tokensOf('<s>u:ĠHi</s>a:ĠSo');
  const seen = [];
  const processLogits = (_, tokens) => void seen.push([...tokens]);
  await answer(chat, HELLO, { maxTokens: 9, templateVariables: { opening: 'So' }, processLogits });
  assert.deepEqual(seen.at(-1), [...prompt, ...(await collect(generate(chat.session, prompt, { maxTokens: 8 })))]);
  assert.deepEqual(chat.report, { promptTokens: prompt.length, completionTokens: 9, finishReason: 'length' });
});

test('a character of two tokens comes whole, and the end of the turn is not shown', async (t) => {
  const chat = await open(t);
  assert.deepEqual(await collect(chat.reply(HELLO, saying('fÃ©Ġa'))), ['f', 'é', ' ', 'a']);
  assert.equal(chat.report.finishReason, 'stop');
  assert.equal(await answer(chat, HELLO, saying('aÃ')), 'a\ufffd');
});

test('a reply ends before a stop string, and a false start of one is not lost', async (t) => {
  const chat = await open(t);
  const stop = ['ENDS', 'ND!'];
  assert.deepEqual(await collect(chat.reply(HELLO, { ...saying('aENbEND!c'), stop })), ['a', 'ENb', 'E']);
  assert.equal(chat.report.finishReason, 'stop');
  assert.equal(await answer(chat, HELLO, { ...saying('aEND'), stop: 'ENDS' }), 'aEND');
  await assert.rejects(answer(chat, HELLO, { stop: '' }), /stop must be/);
});

test('later, edited and cancelled turns give what a new chat gives', async (t) => {
  const [chat, options] = [await open(t), { maxTokens: 12 }];
  const first = [...HELLO, { role: 'assistant', content: await answer(chat, HELLO, saying('Hello')) }];
  const controller = new AbortController();
  await assert.rejects(
    async () => {
      for await (const _ of chat.reply(HELLO, { signal: controller.signal })) controller.abort();
    },
    { name: 'AbortError' },
  );
  for (const content of ['And now?', 'And then?']) {
    const messages = [...first, { role: 'user', content }];
    assert.equal(await answer(chat, messages, options), await answer(await open(t), messages, options));
  }
});

test("a conversation past the model's length is refused, and the chat goes on", async (t) => {
  const chat = await open(t);
  const before = await answer(chat, HELLO, { maxTokens: 5 });
  const long = (length) => Object.freeze([Object.freeze({ role: 'user', content: 'a'.repeat(length) })]);
  await assert.rejects(answer(chat, long(300)), /has 308 tokens, and this model takes 256 /);
  const pieces = [];
  await assert.rejects(async () => {
    for await (const piece of chat.reply(long(245), saying('abcdef'))) pieces.push(piece);
  }, /the reply has filled the conversation/);
  assert.deepEqual(pieces, ['a', 'b', 'c']);
  assert.equal(await answer(chat, HELLO, { maxTokens: 5 }), before);
});

test('draws under a schema meet it', async (t) => {
  const chat = await open(t);
  const replies = [];
  for (let seed = 0; seed < 20; seed++) replies.push(await answer(chat, HELLO, { schema: BIRD, temperature: 1, seed }));
  assertBirds(replies);
});

test('a reply that cannot meet its schema is an error', async (t) => {
  const chat = await open(t);
  const unique = { type: 'array', items: { const: 1 }, minItems: 2, maxItems: 2, uniqueItems: true };
  await assert.rejects(answer(chat, HELLO, { schema: unique }), /breaks #\/uniqueItems/);
  await assert.rejects(answer(chat, HELLO, { schema: BIRD, maxTokens: 3 }), /before its JSON was complete/);
  await assert.rejects(answer(chat, HELLO, { schema: { items: { type: 'bird' } } }), /cannot use the schema: .*bird/);
  await assert.rejects(answer(chat, HELLO, { schema: 'object' }), /schema must be an object/);
  assert.equal(await answer(chat, HELLO, { schema: { const: 'ok' } }), '"ok"');
});

test("transformers's layout gives the file, the length, the template and the way to draw", async (t) => {
  const files = {
    'tokenizer.json': TINY_CHAT['tokenizer.json'],
    'tokenizer_config.json': `\ufeff${JSON.stringify({ chat_template: [{ name: 'default', template: TEMPLATE }] })}`,
    'config.json': '{ "text_config": { "max_position_embeddings": 99 } }',
    'generation_config.json': '{ "do_sample": true, "temperature": 2, "top_k": 7, "eos_token_id": [1] }',
    'onnx/model_q4.onnx': TINY_CHAT['model.onnx'],
    'onnx/model.onnx.data': TINY_CHAT['model.onnx.data'],
  };
  const chat = await open(t, files);
  assert.equal(chat.maxLength, 99);
  const draw = (options) => answer(chat, HELLO, { maxTokens: 20, seed: 3, ...options });
  assert.equal(await draw({}), await draw({ temperature: 2, topK: 7 }));
  assert.notEqual(await draw({}), await draw({ temperature: 0 }));
  assert.equal(await draw({}), await draw({ temperature: undefined }));
  assert.equal(await answer(chat, HELLO, saying('a')), 'a');
});

test('a bad folder or bad messages are refused with the cause', async (t) => {
  await assert.rejects(open(t, without('tokenizer.json')), /there is no tokenizer\.json in/);
  await assert.rejects(open(t, without('chat_template.jinja')), /has no chat template/);
  await assert.rejects(open(t, without('model.onnx')), /model\.onnx.*"file" option/s);
  await assert.rejects(open(t, { ...TINY_CHAT, 'genai_config.json': '{' }), /genai_config\.json is not JSON/);
  await assert.rejects(open(t, { ...TINY_CHAT, 'tokenizer.json': '{}' }), /cannot use .*tokenizer\.json/);
  const chat = await open(t);
  await assert.rejects(answer(chat, 'Hi'), /messages must be a list/);
  await assert.rejects(answer(chat, [{ role: 'user' }]), /the content of message 0 must be a string/);
  await assert.rejects(answer(chat, [{ role: 'tool', content: '' }]), /template refuses .*no tools here/);
  await assert.rejects(answer(chat, HELLO, { max_tokens: 3 }), /has no "max_tokens"/);
});

test('a name on Hugging Face is read from its main branch', async (t) => {
  const folder = 'https://huggingface.co/owner/name/resolve/main/';
  t.mock.method(globalThis, 'fetch', async (url) => {
    const file = TINY_CHAT[String(url).replace(folder, '')];
    return new Response(file, { status: file ? 200 : 404 });
  });
  const chat = await Chat.create('owner/name', ON_WASM);
  assert.equal(await answer(chat, HELLO, saying('a')), 'a');
  await chat.release();
  await assert.rejects(Chat.create('models/mine'), /A folder of your own starts with "\.\/"/);
});

function command(input, args, variables) {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...variables } };
    const done = (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr });
    execFile(process.execPath, [COMMAND, 'chat', '--threads=1', ...args], options, done).stdin.end(input);
  });
}

test('the command answers each line, remembers the turns, and keeps its download', async (t) => {
  const files = Object.entries(TINY_CHAT).map(([name, bytes]) => [`/${name}`, faultyFile(Buffer.from(bytes)).serve]);
  const server = await serve({ mounts: {}, routes: Object.fromEntries(files) });
  const variables = { XDG_CACHE_HOME: folderWith(t, {}) };
  const talk = () => command('Hi\r\n\nAnd?\n/clear\nHi\n', [server.url, '--max-tokens=4', '--json'], variables);
  const online = await talk().finally(server.close);
  const turns = online.stdout.trim().split('\n').map(JSON.parse);
  assert.equal(turns[0].content, await answer(await open(t), HELLO, { maxTokens: 4 }));
  assert.ok(turns[1].promptTokens > turns[0].promptTokens + 'And?'.length);
  assert.deepEqual(turns.slice(2), turns.slice(0, 1));
  assert.equal((await talk()).stdout, online.stdout);
});

test("the command shows a model's control characters as text, and fails on a line that is too long", async (t) => {
  const description = JSON.parse(TINY_CHAT['tokenizer.json']);
  description.decoder = { type: 'Replace', pattern: { Regex: '[a-zA-Z]' }, content: '\u001b' };
  const args = [folderWith(t, { ...TINY_CHAT, 'tokenizer.json': JSON.stringify(description) }), '--max-tokens=20'];
  const { status, stdout, stderr } = await command(`Hi\n/undo\n${'a'.repeat(300)}\n`, args);
  assert.ok(stdout.includes('\\u001b') && !stdout.includes('\u001b'), stdout);
  assert.equal(status, 1);
  assert.match(stderr, /^dunlin: the conversation has 308 tokens/);
});
