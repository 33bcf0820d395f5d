// Translates with T5, showing each word as it comes.
import { Tokenizer } from '@huggingface/tokenizers';
import { generate, InferenceSession, Tensor } from 'dunlin';
import { byId, formatTime, report } from '../page.js';
import { decodeByHand } from './by-hand.js';

const [START, END] = [0, 1];
const MOST_TOKENS = 256;

const language = byId('language', HTMLSelectElement);
const provider = byId('provider', HTMLSelectElement);
const loop = byId('loop', HTMLSelectElement);
const binding = byId('binding', HTMLInputElement);
const profiling = byId('profiling', HTMLInputElement);
const profileLink = byId('profile', HTMLAnchorElement);
const status = byId('status');

/** @type {Tokenizer | undefined} */
let tokenizer;
/** @type {{ settings: string, encoder: InferenceSession, decoder: InferenceSession } | undefined} */
let loaded;
/** @type {AbortController | undefined} */
let running;

/** @param {string} name */
async function fetchJson(name) {
  const response = await fetch(`model/${name}`);
  if (!response.ok) throw new Error(`model/${name} is missing. "make translate" exports the model and serves it.`);
  return response.json();
}

async function loadSessions() {
  const binds = binding.checked && !binding.disabled;
  const settings = `${provider.value} ${binds}`;
  if (loaded?.settings === settings) return loaded;
  report(status, 'Loading the model…');
  await Promise.all([loaded?.encoder.release(), loaded?.decoder.release()]);
  loaded = undefined;

  /** @type {InferenceSession.SessionOptions} */
  const options = {
    executionProviders: [provider.value],
    cache: true,
    ...(binds && { preferredOutputLocation: 'gpu-buffer' }),
  };
  const encoder = await InferenceSession.create('model/encoder_model.onnx', options);
  const decoder = await InferenceSession.create('model/decoder_model_merged.onnx', options).catch(async (error) => {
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

/** @param {AbortSignal} signal */
async function translate(signal) {
  tokenizer ??= new Tokenizer(await fetchJson('tokenizer.json'), await fetchJson('tokenizer_config.json'));
  const { encoder, decoder } = await loadSessions();
  const { ids } = tokenizer.encode(
    `translate English to ${language.value}: ${byId('source', HTMLTextAreaElement).value}`,
  );
  byId('target-name').textContent = language.value;
  report(status, 'Translating…');
  for (const session of profiling.checked ? [encoder, decoder] : []) session.startProfiling();

  const tokens = [];
  let laterTime = 0;
  let asked = performance.now();
  for await (const token of translation({ encoder, decoder }, ids)) {
    const time = performance.now() - asked;
    if (tokens.length) laterTime += time;
    else byId('first-time').textContent = formatTime(time);
    byId('token-time').textContent = tokens.length ? formatTime(laterTime / tokens.length) : '–';
    tokens.push(token);
    byId('token-count').textContent = String(tokens.length);
    byId('translation').textContent = tokenizer.decode(tokens, { skip_special_tokens: true });
    await nextTask();
    if (token === END || tokens.length === MOST_TOKENS || signal.aborted) break;
    asked = performance.now();
  }
  offerProfile([encoder, decoder]);
  report(status, tokens.at(-1) === END ? 'Done. The first token includes the encoder.' : 'Stopped early.');
}

byId('request').addEventListener('submit', async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  running = new AbortController();
  byId('go').textContent = 'Stop';
  await translate(running.signal).catch((error) => report(status, error));
  byId('go').textContent = 'Translate';
  running = undefined;
});

function showSwitches() {
  binding.disabled = provider.value !== 'webgpu';
}
provider.addEventListener('change', showSwitches);
showSwitches();
