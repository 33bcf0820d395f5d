// Runs the model away from the page's thread. It takes a request for each reply, or 'stop'.

/**
 * @typedef {object} Request
 * @property {string} library the address of dunlin/chat, since a worker has no import map
 * @property {string} model
 * @property {string} provider
 * @property {import('dunlin/chat').Message[]} messages
 *
 * @typedef {{ kind: 'progress', loaded: number, total?: number }
 *   | { kind: 'ready', backend: string }
 *   | { kind: 'text', text: string, time: number, report: import('dunlin/chat').ReplyReport }
 *   | { kind: 'end', error?: string }} News
 */

/** @type {{ settings: string, chat: import('dunlin/chat').Chat } | undefined} */
let loaded;
let running = new AbortController();

/** @param {News} news */
const tell = (news) => postMessage(news);

/**
 * @param {Request} request
 * @param {AbortSignal} signal
 */
async function load({ library, model, provider }, signal) {
  const settings = `${provider} ${model}`;
  if (loaded?.settings === settings) return loaded.chat;
  await loaded?.chat.release();
  loaded = undefined;
  /** @type {typeof import('dunlin/chat')} */
  const { Chat } = await import(library);
  const chat = await Chat.create(model, {
    executionProviders: [provider],
    signal,
    onProgress: ({ loaded, total }) => tell({ kind: 'progress', loaded, total }),
  });
  loaded = { settings, chat };
  return chat;
}

/**
 * @param {Request} request
 * @param {AbortSignal} signal
 */
async function reply(request, signal) {
  const chat = await load(request, signal);
  tell({ kind: 'ready', backend: chat.session.backend });
  const start = performance.now();
  const sampling = { temperature: 0.6, topP: 0.9, repetitionPenalty: 1.1 };
  for await (const text of chat.reply(request.messages, { ...sampling, signal })) {
    if (chat.report) tell({ kind: 'text', text, time: performance.now() - start, report: chat.report });
  }
}

addEventListener('message', (/** @type {MessageEvent<Request | 'stop'>} */ { data }) => {
  if (data === 'stop') return running.abort();
  running = new AbortController();
  const { signal } = running;
  reply(data, signal).then(
    () => tell({ kind: 'end' }),
    (error) => tell({ kind: 'end', error: signal.aborted ? undefined : error.message }),
  );
});
