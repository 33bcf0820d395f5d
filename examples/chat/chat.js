// Shows a conversation, which outlasts a reload. worker.js writes the replies.
import { byId, element, formatTime, report } from '../page.js';

const STORED = 'dunlin-chat';

const message = byId('message', HTMLTextAreaElement);
const model = byId('model', HTMLInputElement);
const progress = byId('progress', HTMLProgressElement);
const turns = byId('turns');
const status = byId('status');
const worker = new Worker(new URL('worker.js', import.meta.url), { type: 'module' });

/** @type {import('dunlin/chat').Message[]} */
let messages = JSON.parse(sessionStorage.getItem(STORED) ?? '[]');
/**
 * The reply in progress, the turn that it would replace, and when its first text came.
 * @type {{ content: string, replaced: typeof messages, first?: { time: number, tokens: number } } | undefined}
 */
let pending;

function show() {
  const all = pending ? [...messages, { role: 'assistant', content: pending.content }] : messages;
  turns.replaceChildren(...all.map(({ role, content }) => element('li', { className: role }, content)));
  turns.scrollTop = turns.scrollHeight;
  byId('send').textContent = pending ? 'Stop' : 'Send';
  for (const id of ['again', 'edit', 'clear']) byId(id, HTMLButtonElement).disabled = !!pending || !messages.length;
  if (!pending) sessionStorage.setItem(STORED, JSON.stringify(messages));
}

/** @param {typeof messages} replaced */
function ask(replaced = []) {
  pending = { content: '', replaced };
  report(status, 'Loading the model…');
  const settings = { model: model.value.trim(), provider: byId('provider', HTMLSelectElement).value };
  worker.postMessage({ library: import.meta.resolve('dunlin/chat'), ...settings, messages });
  show();
}

/** @param {import('./worker.js').News & { kind: 'text' }} news */
function addText({ text, time, report: { promptTokens, completionTokens } }) {
  if (!pending) return;
  pending.content += text;
  pending.first ??= { time, tokens: completionTokens };
  const later = completionTokens - pending.first.tokens;
  byId('first-time').textContent = formatTime(pending.first.time);
  byId('rate').textContent = later ? ((1000 * later) / (time - pending.first.time)).toFixed(1) : '–';
  byId('length').textContent = String(promptTokens + completionTokens);
  const isAtEnd = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
  turns.lastElementChild?.append(text);
  if (isAtEnd) turns.scrollTop = turns.scrollHeight;
}

/** Puts the last question back in the box, before anything that has been typed there. */
function takeBackQuestion() {
  message.value = [messages.pop()?.content, message.value].filter(Boolean).join('\n');
}

/**
 * Where no text came, the conversation goes back to what it was.
 * @param {string} [error]
 */
function finish(error) {
  if (pending?.content) messages.push({ role: 'assistant', content: pending.content });
  else if (pending?.replaced.length) messages.push(...pending.replaced);
  else if (pending) takeBackQuestion();
  pending = undefined;
  progress.hidden = true;
  report(status, error ? new Error(error) : '');
  show();
}

worker.addEventListener('error', () => finish("The page's worker failed. Reload the page."));
worker.addEventListener('message', (/** @type {MessageEvent<import('./worker.js').News>} */ { data }) => {
  progress.hidden = data.kind !== 'progress';
  if (data.kind === 'progress') {
    Object.assign(progress, { max: data.total ?? 2 * data.loaded + 1, value: data.loaded });
    report(status, `Loading the model… ${Math.round(data.loaded / 1e6)} MB`);
  } else if (data.kind === 'ready') report(status, `Answering on ${data.backend}…`);
  else if (data.kind === 'text') addText(data);
  else finish(data.error);
});

byId('ask').addEventListener('submit', (event) => {
  event.preventDefault();
  if (pending) return worker.postMessage('stop');
  if (!message.value.trim()) return report(status, 'Write a message first.');
  messages.push({ role: 'user', content: message.value.trim() });
  message.value = '';
  ask();
});

message.addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!pending) byId('ask', HTMLFormElement).requestSubmit();
});

byId('again').addEventListener('click', () => ask(messages.splice(-1)));

byId('edit').addEventListener('click', () => {
  messages.pop();
  takeBackQuestion();
  show();
  message.focus();
});

byId('clear').addEventListener('click', () => {
  if (!confirm('Forget this conversation?')) return;
  messages = [];
  report(status, '');
  show();
});

model.value = new URLSearchParams(location.search).get('model') ?? model.value;
show();
