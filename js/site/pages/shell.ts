// What the pages of all sites share. Whatever comes from the model or its labels goes in as text, never as markup.
import { isGpu } from '../../base/backends.js';
import * as Dunlin from '../../index.js';
import { loadModel } from '../loader.js';
import type { ModelInfo, PageSettings } from '../manifest.js';
import { type Feeds, formatBytes, formatShape, formatTime } from '../samples.js';

export type Session = Dunlin.InferenceSession;
type Options = Dunlin.InferenceSession.SessionOptions;

const GPU_TIMINGS = 10;

export const part = <T extends HTMLElement>(id: string): T => document.getElementById(id) as T;

export const settings: PageSettings = JSON.parse(part('settings').textContent ?? '');

export function make(tag: string, ...children: (Node | string)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function say(news: string, isError = false): void {
  Object.assign(part('status'), { textContent: news, className: isError ? 'status error' : 'status' });
  if (isError) part('status').scrollIntoView({ block: 'nearest' });
}

let queue = Promise.resolve();

/** One thing at a time, so that the last picture chosen is the one that stays. */
export function enqueue(task: () => Promise<void>): Promise<void> {
  queue = queue.then(task).catch((error) => say(error.message, true));
  return queue;
}

function describe({ inputs, outputs, backends }: ModelInfo, chosen: string | null): void {
  for (const [id, ports] of Object.entries({ inputs, outputs })) {
    const rows = ports.map(({ name, type, shape }) => [name, type, formatShape(shape)].map((text) => make('td', text)));
    part(id).append(...rows.map((cells) => make('tr', ...cells)));
  }
  const choice = part<HTMLSelectElement>('choice');
  choice.append(...backends.map((name) => new Option(name, name, false, name === chosen)));
  choice.onchange = () => {
    location.search = choice.value && `backend=${choice.value}`;
  };
}

async function open(info: ModelInfo, options: Options): Promise<Session> {
  const total = [info.graph, ...info.shards].reduce((sum, { bytes }) => sum + bytes, 0);
  const bar = part<HTMLProgressElement>('progress');
  const arrived = new Map<string, number>();
  const chosen = part<HTMLSelectElement>('choice').value;
  say(`Loading ${formatBytes(total)}…`);
  const session = await loadModel(Dunlin, info, new URL('..', import.meta.url).href, {
    ...options,
    ...(chosen && { executionProviders: [chosen] }),
    onProgress({ file, loaded }) {
      bar.value = [...arrived.set(file, loaded).values()].reduce((a, b) => a + b) / total;
    },
  }).finally(() => bar.remove());
  const threads = session.backend === 'wasm' ? (Dunlin.env.wasm.numThreads ?? 1) : 1;
  part('backend').textContent = threads > 1 ? `wasm, ${threads} threads` : session.backend;
  part('backend').title = session.passedOver.map(({ name, reason }) => `${name}: ${reason}`).join('\n');
  return session;
}

/** Lets the page draw. */
export const pause = (): Promise<void> => new Promise((resume) => setTimeout(resume));

let isWarm = false;

/** `answer` runs the model and gives its feeds. The first run also plans, so it shows its answer but is not timed. */
export async function runAndTime(session: Session, answer: () => Promise<Feeds>): Promise<void> {
  say(isWarm ? 'Running…' : 'Warming up…');
  await pause();
  // Plain JavaScript is too slow to spend a run on that.
  if (!isWarm && session.backend !== 'js') await answer();
  isWarm = true;
  await pause();
  const start = performance.now();
  const feeds = await answer();
  part('time').textContent = formatTime(performance.now() - start);
  const list = part('gpu-times');
  list.replaceChildren();
  try {
    if (!isGpu(session.backend)) throw new Error('this back end runs on the CPU');
    say('Timing the GPU…');
    for (let i = 0; i < GPU_TIMINGS; i++) list.append(make('li', formatTime(await session.timeGpu(feeds))));
  } catch (error) {
    list.replaceChildren(`None: ${(error as Error).message}.`);
  }
  say('Done.');
}

/** A worker whose files cannot all be stored never becomes ready, and the page then makes no claim. */
async function keepOffline(script: string): Promise<void> {
  const registration = await navigator.serviceWorker.register(script);
  const worker = registration.installing ?? registration.waiting ?? registration.active;
  const check = (): void => {
    part('offline').hidden = worker?.state !== 'activated';
  };
  worker?.addEventListener('statechange', check);
  check();
}

/** Opens the model. `begin` sets up the page's task, and settles with its first answer. */
export async function start(begin: (opening: Promise<Session>) => Promise<void>, options: Options = {}): Promise<void> {
  const { info, serviceWorker } = settings;
  describe(info, new URLSearchParams(location.search).get('backend'));
  await begin(open(info, options));
  // Last, so that storing the site takes nothing from the first answer. Only a secure page has service workers.
  if (serviceWorker) await keepOffline(serviceWorker).catch(() => {});
}
