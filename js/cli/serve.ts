// dunlin serve
import { once } from 'node:events';
import { open, realpath, stat } from 'node:fs/promises';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { lookup } from 'mrmime';
import { failure } from '../base/platform.js';
import { plainly, report } from './terminal.js';

const LOOPBACK = '127.0.0.1';

/** Under any other name, a page from elsewhere could read the folder by pointing its own domain here. */
const OWN_HOST = /^(127\.0\.0\.1|localhost)(:\d+)?$/i;

const HEADERS = {
  'Cache-Control': 'no-cache',
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};

async function respond(root: string, request: IncomingMessage, response: ServerResponse): Promise<unknown> {
  if (!OWN_HOST.test(request.headers.host ?? '')) return response.writeHead(403).end('Use localhost');
  if (request.method !== 'GET' && request.method !== 'HEAD') return response.writeHead(405).end();
  const { pathname, search } = new URL(`http://localhost${request.url}`);
  const path = decodeURIComponent(pathname.replace(/\/$/, '/index.html'));
  // A link may lead anywhere, so it is the real place that must be inside, and not hidden as .git is.
  const file = await realpath(join(root, path));
  if (!(file + sep).startsWith(join(root, sep)) || file.slice(root.length).includes(`${sep}.`))
    throw new Error('outside');
  const entry = await stat(file);
  if (entry.isDirectory())
    return response.writeHead(302, { Location: `./${pathname.split('/').at(-1)}/${search}` }).end();
  const content = await open(file);
  response.writeHead(200, {
    ...HEADERS,
    'Content-Type': lookup(path) ?? 'application/octet-stream',
    'Content-Length': entry.size,
  });
  return pipeline(content.createReadStream(), response);
}

export async function serve(folder: string, flags: { port: number; json?: boolean }): Promise<void> {
  const root = await realpath(folder).catch((cause) =>
    Promise.reject(failure(`cannot serve ${folder}`, plainly(cause))),
  );
  if (!(await stat(root)).isDirectory()) throw new Error(`cannot serve ${folder}: it is not a folder`);
  const server = createServer((request, response) =>
    respond(root, request, response).catch(() =>
      response.headersSent ? response.destroy() : response.writeHead(404).end('Not found'),
    ),
  );
  await once(server.listen(flags.port, LOOPBACK), 'listening').catch((cause) => {
    throw failure(`cannot use port ${flags.port} (--port picks another)`, plainly(cause));
  });
  const url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/`;
  report(flags.json, { url }, [`Serving ${folder} at ${url} (press Ctrl-C to stop)`]);
  await once(server, 'close');
}
