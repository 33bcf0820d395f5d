// Translates with T5 a sentence at a time, showing each word as it comes.
import { Tokenizer } from '@huggingface/tokenizers';
import { generate, InferenceSession, Tensor } from 'dunlin';
import { asError, byId, formatBytes, formatCount, formatTime, report } from '../page.js';
import { decodeByHand } from './by-hand.js';
import { checkText, MOST_CHARACTERS, splitSentences } from './sentences.js';

const [START, END] = [0, 1];
const MOST_TOKENS = 256;

const source = byId('source', HTMLTextAreaElement);
const progress = byId('progress', HTMLProgressElement);
const language = byId('language', HTMLSelectElement);
const provider = byId('provider', HTMLSelectElement);
const loop = byId('loop', HTMLSelectElement);
const binding = byId('binding', HTMLInputElement);
const profiling = byId('profiling', HTMLInputElement);
const profileLink = byId('profile', HTMLAnchorElement);
const [status, sourceStatus, output] = [byId('status'), byId('source-status'), byId('translation')];

/** @type {Tokenizer | undefined} */
let tokenizer;
/** @type {{ settings: string, encoder: InferenceSession, decoder: InferenceSession } | undefined} */
let loaded;
/** @type {AbortController | undefined} */
let running;

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function fetchJson(name, signal) {
  const response = await fetch(`model/${name}`, { signal });
  if (!response.ok) throw new Error(`model/${name} is missing. "make translate" exports the model and serves it.`);
  return response.json();
}

/**
 * @param {'encoder' | 'decoder'} part
 * @returns {InferenceSession.SessionOptions['onProgress']}
 */
const progressOf =
  (part) =>
  ({ loaded, total }) => {
    progress.hidden = false;
    if (total) progress.value = loaded / total;
    else progress.removeAttribute('value');
    report(status, `Loading the ${part}: ${formatBytes(loaded)}${total ? ` of ${formatBytes(total)}` : ''}`);
  };

/** @param {AbortSignal} signal */
async function loadSessions(signal) {
  const binds = binding.checked && !binding.disabled;
  const settings = `${provider.value} ${binds}`;
  if (loaded?.settings === settings) return loaded;
  await Promise.all([loaded?.encoder.release(), loaded?.decoder.release()]);
  loaded = undefined;

  /** @type {InferenceSession.SessionOptions} */
  const options = {
    executionProviders: [provider.value],
    cache: true,
    signal,
    ...(binds && { preferredOutputLocation: 'gpu-buffer' }),
  };
  /** @type {(part: 'encoder' | 'decoder', file: string) => Promise<InferenceSession>} */
  const open = (part, file) => InferenceSession.create(`model/${file}`, { ...options, onProgress: progressOf(part) });
  const encoder = await open('encoder', 'encoder_model.onnx');
  const decoder = await open('decoder', 'decoder_model_merged.onnx').catch(async (error) => {
    await encoder.release();
    throw error;
  });
  loaded = { settings, encoder, decoder };
  return loaded;
}

/**
 * @param {{ encoder: InferenceSession, decoder: InferenceSession }} sessions
 * @param {number[]} ids
 */
async function* translation({ encoder, decoder }, ids) {
  const input_ids = new Tensor('int64', ids, [1, ids.length]);
  const attention_mask = new Tensor('int64', new BigInt64Array(ids.length).fill(1n), [1, ids.length]);
  const { last_hidden_state } = await encoder.run({ input_ids, attention_mask });
  const feeds = { encoder_hidden_states: last_hidden_state, encoder_attention_mask: attention_mask };
  try {
    yield* loop.value === 'hand' ? decodeByHand({ Tensor }, decoder, feeds) : generate(decoder, [START], { feeds });
  } finally {
    last_hidden_state.dispose();
  }
}

/** @param {InferenceSession[]} sessions */
function offerProfile(sessions) {
  const traceEvents = sessions.flatMap((session) => session.endProfiling().trace.traceEvents);
  URL.revokeObjectURL(profileLink.href);
  profileLink.href = URL.createObjectURL(new Blob([JSON.stringify({ traceEvents })], { type: 'application/json' }));
  profileLink.hidden = traceEvents.length === 0;
}

/** A step on the CPU never waits, so the page is drawn only if it is given the chance. */
const nextTask = () => new Promise((resolve) => setTimeout(resolve));

/** @param {{ first: number[], later: number[] }} times of each sentence's first token, and of the others */
function showTimes({ first, later }) {
  /** @param {number[]} times */
  const mean = (times) => (times.length ? formatTime(times.reduce((a, b) => a + b) / times.length) : '–');
  byId('first-time').textContent = mean(first);
  byId('token-time').textContent = mean(later);
  byId('token-count').textContent = String(first.length + later.length);
}

/**
 * Adds one sentence's translation to the page, word by word.
 * @param {AsyncIterable<number>} stream
 * @param {Tokenizer} tokenizer
 * @param {Parameters<typeof showTimes>[0]} times
 * @param {AbortSignal} signal
 */
async function showSentence(stream, tokenizer, times, signal) {
  const text = output.appendChild(new Text());
  const tokens = [];
  let asked = performance.now();
  for await (const token of stream) {
    (tokens.length ? times.later : times.first).push(performance.now() - asked);
    tokens.push(token);
    showTimes(times);
    text.data = tokenizer.decode(tokens, { skip_special_tokens: true });
    await nextTask();
    signal.throwIfAborted();
    if (token === END) return;
    if (tokens.length === MOST_TOKENS) return text.appendData(' […]');
    asked = performance.now();
  }
}

/**
 * T5 learnt from single sentences. Given several, it drops some or invents its own.
 * @param {string} english
 * @param {AbortSignal} signal
 */
async function translate(english, signal) {
  const target = language.value;
  report(status, 'Loading the model…');
  tokenizer ??= new Tokenizer(
    await fetchJson('tokenizer.json', signal),
    await fetchJson('tokenizer_config.json', signal),
  );
  const sessions = await loadSessions(signal).finally(() => Object.assign(progress, { hidden: true }));
  byId('target-name').textContent = target;
  report(status, 'Translating…');
  if (profiling.checked) for (const session of [sessions.encoder, sessions.decoder]) session.startProfiling();
  const times = { first: [], later: [] };
  try {
    for (const { sentence, rest } of splitSentences(english)) {
      const { ids } = tokenizer.encode(`translate English to ${target}: ${sentence}`);
      if (sentence) await showSentence(translation(sessions, ids), tokenizer, times, signal);
      output.append(rest);
    }
  } finally {
    offerProfile([sessions.encoder, sessions.decoder]);
  }
  report(status, "Done. A sentence's first token includes the encoder.");
}

/** An old answer must not stand beside a new text, or its error. */
function clearAnswer() {
  output.replaceChildren();
  showTimes({ first: [], later: [] });
  profileLink.hidden = true;
  report(status, '');
}

async function start() {
  clearAnswer();
  const fault = checkText(source.value);
  if (fault) return report(sourceStatus, new Error(fault));
  running = new AbortController();
  const { signal } = running;
  byId('go').textContent = 'Stop';
  await translate(source.value, signal).catch((error) => report(status, signal.aborted ? 'Stopped.' : asError(error)));
  byId('go').textContent = 'Translate';
  running = undefined;
}

byId('request').onsubmit = (event) => {
  event.preventDefault();
  if (running) running.abort();
  else start();
};

function showLength() {
  byId('length').textContent = `${formatCount(source.value.length)} / ${formatCount(MOST_CHARACTERS)}`;
  report(sourceStatus, '');
}
source.addEventListener('input', showLength);
showLength();

function showSwitches() {
  binding.disabled = provider.value !== 'webgpu';
}
provider.addEventListener('change', showSwitches);
showSwitches();
