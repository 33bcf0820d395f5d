// A static file server on the loopback address, for the demo, the tests and the benchmarks.
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createServer } from 'node:http';
import { extname, join, resolve, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';

/**
 * @typedef {import('node:http').ServerResponse} Response
 * @typedef {(request: import('node:http').IncomingMessage, response: Response) => unknown} Handler
 *
 * @typedef {object} ServerOptions
 * @property {Record<string, string>} [mounts] path prefixes, each ending in a slash, and their folders
 * @property {Record<string, string | Uint8Array | Handler>} [routes] whole paths, each with a body or a handler
 * @property {boolean} [isolated] whether to send the headers that allow threads
 * @property {boolean} [validators] whether files have an ETag, without which a browser downloads them at each use
 * @property {Record<string, string>} [headers] more headers for every response
 * @property {number} [port] by default, a free one
 */

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** @type {Record<string, string>} */
const TYPES = {
  '.css': 'text/css',
  '.html': 'text/html; charset=utf-8',
  '.jpg': 'image/jpeg',
  '.js': 'text/javascript',
  '.json': 'application/json',
  '.mjs': 'text/javascript',
  '.png': 'image/png',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

export const ISOLATION = {
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};

/**
 * The file that a path names, under the longest mount that it starts with.
 * @param {Record<string, string>} mounts
 * @param {string} path
 */
function locate(mounts, path) {
  const prefixes = Object.keys(mounts).filter((prefix) => path.startsWith(prefix));
  const [prefix] = prefixes.sort((a, b) => b.length - a.length);
  if (!prefix) return undefined;
  const folder = resolve(mounts[prefix]);
  const file = join(folder, path.slice(prefix.length), path.endsWith('/') ? 'index.html' : '');
  return file.startsWith(folder + sep) ? file : undefined;
}

/** @param {string} name */
const contentType = (name) => TYPES[name.endsWith('/') ? '.html' : extname(name)] ?? 'application/octet-stream';

/**
 * @param {Response} response
 * @param {string | undefined} file
 * @param {boolean} validators
 */
async function sendFile(response, file, validators) {
  const info = file ? await stat(file).catch(() => undefined) : undefined;
  if (!file || !info?.isFile()) return response.writeHead(404).end('Not found');
  const tag = `"${info.size}-${info.mtimeMs}"`;
  if (validators) response.setHeader('ETag', tag);
  if (validators && response.req.headers['if-none-match'] === tag) return response.writeHead(304).end();
  response.writeHead(200, { 'Content-Type': contentType(file), 'Content-Length': info.size });
  await pipeline(createReadStream(file), response);
}

/**
 * Starts a server, and resolves to `{ url, requests, close }`: its origin, the paths asked for, and its end.
 * @param {ServerOptions} options
 */
export async function serve(options = {}) {
  const { mounts = { '/': ROOT }, routes = {}, isolated = true, validators = false, headers = {}, port = 0 } = options;
  /** @type {string[]} */
  const requests = [];
  const commonHeaders = Object.entries({ 'Cache-Control': 'no-cache', ...(isolated && ISOLATION), ...headers });

  /** @type {(...args: Parameters<Handler>) => Promise<void>} */
  async function respond(request, response) {
    const path = decodeURIComponent(new URL(request.url ?? '/', 'http://localhost').pathname);
    requests.push(path);
    for (const [name, value] of commonHeaders) response.setHeader(name, value);
    const route = routes[path];
    if (route === undefined) await sendFile(response, locate(mounts, path), validators);
    else if (typeof route === 'function') await route(request, response);
    else response.writeHead(200, { 'Content-Type': contentType(path) }).end(route);
  }

  const server = createServer((request, response) => respond(request, response).catch(() => response.destroy()));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const address = /** @type {import('node:net').AddressInfo} */ (server.address());
  const close = () => new Promise((closed) => server.close(closed).closeAllConnections());
  return { url: `http://127.0.0.1:${address.port}`, requests, close };
}
