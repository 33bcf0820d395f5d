// A site's service worker. It keeps the site's files, and gives them the headers that allow threads. Any other
// page under its scope is left alone.
import { isBusy, PATIENCE_MS } from '../load/outage.js';

/** Set by `dunlin compile`. The name of a lasting file changes with its content. */
declare const SITE_FILES: { lasting: string[]; changing: string[] };

interface WorkerEvent {
  request: Request;
  waitUntil(work: Promise<unknown>): void;
  respondWith(response: Promise<Response>): void;
}

const worker = globalThis as unknown as {
  registration: ServiceWorkerRegistration;
  skipWaiting(): Promise<void>;
  addEventListener(type: 'install' | 'activate' | 'fetch', listener: (event: WorkerEvent) => void): void;
};

const { scope } = worker.registration;
const lasting = SITE_FILES.lasting.map((file) => new URL(file, scope).href);
const changing = SITE_FILES.changing.map((file) => new URL(file, scope).href);
const isOwn = (url: string): boolean => lasting.includes(url) || changing.includes(url);
const openStore = (): Promise<Cache> => caches.open(`dunlin-site ${scope}`);

/** The changing files name the lasting ones, so they are stored last, and all or none. */
async function install(): Promise<void> {
  const store = await openStore();
  for (const url of lasting) if (!(await store.match(url))) await store.add(url);
  await store.addAll(changing.map((url) => new Request(url, { cache: 'no-cache' })));
  await worker.skipWaiting();
}

async function dropOldFiles(): Promise<void> {
  const store = await openStore();
  for (const { url } of await store.keys()) if (!isOwn(url)) await store.delete(url);
}

/** The whole file, from a server that is in working order. One that says 404 has been heard. */
async function fetchPromptly(url: string): Promise<Response> {
  const response = await fetch(url, { cache: 'no-cache', signal: AbortSignal.timeout(PATIENCE_MS) });
  if (isBusy(response)) throw new Error('the server is busy');
  await response.clone().blob();
  return response;
}

async function find(url: string): Promise<Response> {
  const stored = await (await openStore()).match(url, { ignoreVary: true });
  if (!stored) return fetch(url, { cache: 'no-cache' });
  return lasting.includes(url) ? stored : fetchPromptly(url).catch(() => stored);
}

function isolated(response: Response): Response {
  const headers = new Headers(response.headers);
  headers.set('Cross-Origin-Opener-Policy', 'same-origin');
  headers.set('Cross-Origin-Embedder-Policy', 'require-corp');
  return new Response(response.body, { status: response.status, statusText: response.statusText, headers });
}

worker.addEventListener('install', (event) => event.waitUntil(install()));
worker.addEventListener('activate', (event) => event.waitUntil(dropOldFiles()));
worker.addEventListener('fetch', (event) => {
  const { origin, pathname } = new URL(event.request.url);
  const url = origin + pathname.replace(/\/$/, '/index.html');
  if (event.request.method === 'GET' && isOwn(url)) event.respondWith(find(url).then(isolated));
});
