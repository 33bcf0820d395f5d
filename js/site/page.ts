// The script of a site's page. Whatever comes from the model or its labels goes in as text, never as markup.
import { isGpu } from '../base/backends.js';
import * as Dunlin from '../index.js';
import { loadModel } from './loader.js';
import type { Classifier, Input, ModelInfo, PageSettings } from './manifest.js';
import { cropCentre, decode, rank, toElements } from './picture.js';
import { type Feeds, formatBytes, formatShape, formatTime, madeUpFeeds } from './samples.js';

type Session = Dunlin.InferenceSession;

const GUESSES_SHOWN = 5;
const GPU_TIMINGS = 10;

const part = <T extends HTMLElement>(id: string): T => document.getElementById(id) as T;

function make(tag: string, ...children: (Node | string)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function say(news: string, isError = false): void {
  Object.assign(part('status'), { textContent: news, className: isError ? 'status error' : 'status' });
}

let queue = Promise.resolve();

/** One thing at a time, so that the last picture chosen is the one that stays. */
function enqueue(task: () => Promise<void>): Promise<void> {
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

async function open(info: ModelInfo): Promise<Session> {
  const total = [info.graph, ...info.shards].reduce((sum, { bytes }) => sum + bytes, 0);
  const bar = part<HTMLProgressElement>('progress');
  const arrived = new Map<string, number>();
  const chosen = part<HTMLSelectElement>('choice').value;
  say(`Loading ${formatBytes(total)}…`);
  const session = await loadModel(Dunlin, info, new URL('..', import.meta.url).href, {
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
const pause = (): Promise<void> => new Promise((resume) => setTimeout(resume));

let isWarm = false;

/** `answer` runs the model and gives its feeds. The first run also plans, so it shows its answer but is not timed. */
async function runAndTime(session: Session, answer: () => Promise<Feeds>): Promise<void> {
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

async function classify(
  session: Session,
  input: Input,
  classifier: Classifier,
  image: HTMLImageElement,
): Promise<Feeds> {
  const elements = toElements(cropCentre(image, part('picture')), classifier);
  const data = input.type === 'uint8' ? new Uint8ClampedArray(elements) : elements;
  const feeds = { [input.name]: { type: input.type, dims: input.sample, data } as unknown as Dunlin.Tensor };
  const output = (await session.run(feeds))[session.outputNames[0] as string] as Dunlin.Tensor;
  const [guesses, isProbability] = rank([...(output.data as Float32Array)], classifier);
  const rows = guesses.slice(0, GUESSES_SHOWN).map(({ label, score, share }) => {
    const row = make(
      'li',
      make('span', label),
      make('b', isProbability ? `${(100 * score).toFixed(1)}%` : score.toFixed(2)),
    );
    row.style.setProperty('--share', `${100 * share}%`);
    return row;
  });
  part('guesses').replaceChildren(...rows);
  return feeds;
}

async function download(url: string): Promise<Blob> {
  const response = await fetch(url).catch(() => {
    throw new Error(`cannot fetch ${url}: its server cannot be reached, or does not let other sites read it`);
  });
  if (!response.ok) throw new Error(`cannot fetch ${url}: the server answered ${response.status}`);
  return response.blob();
}

function takePictures(opening: Promise<Session>, info: ModelInfo, classifier: Classifier): Promise<void> {
  const take = (source: Blob | string | undefined): Promise<void> =>
    enqueue(async () => {
      const session = await opening;
      if (!source) return say('Choose a picture.');
      say('Reading the picture…');
      const image = await decode(typeof source === 'string' ? await download(source) : source);
      await runAndTime(session, () => classify(session, info.inputs[0] as Input, classifier, image));
    });
  Object.assign(part('picture'), { width: classifier.width, height: classifier.height });
  part('classifier').hidden = false;
  part('file').onchange = () => take(part<HTMLInputElement>('file').files?.[0]);
  part('address').onsubmit = (event) => {
    event.preventDefault();
    take(part<HTMLInputElement>('url').value.trim());
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer?.files[0]);
  };
  return take(classifier.sample);
}

function runOnSamples(opening: Promise<Session>, { inputs }: ModelInfo): Promise<void> {
  const run = (): Promise<void> =>
    enqueue(async () => {
      const [session, feeds] = [await opening, madeUpFeeds(inputs)];
      await runAndTime(session, () => session.run(feeds).then(() => feeds));
    });
  Object.assign(part('again'), { hidden: false, onclick: run });
  return run();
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

async function start(): Promise<void> {
  const { info, classifier, serviceWorker }: PageSettings = JSON.parse(part('settings').textContent ?? '');
  describe(info, new URLSearchParams(location.search).get('backend'));
  const opening = open(info);

  await (classifier ? takePictures(opening, info, classifier) : runOnSamples(opening, info));
  // Last, so that storing the site takes nothing from the first answer. Only a secure page has service workers.
  if (serviceWorker) await keepOffline(serviceWorker).catch(() => {});
}

start();
