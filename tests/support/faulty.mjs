// A file on a server that can be made to misbehave. Give `file.serve` as a route, and change the rest at any time.
import { gzipSync } from 'node:zlib';

/**
 * `tag` is the ETag, if any. `ranges` says whether Range is honoured. `cuts` holds, for each coming response, the
 * bytes after which the connection drops; with `stall` it hangs there instead, and with `silent` it sends
 * no headers either. `asked` logs each request's Range.
 */
export function faultyFile(bytes, settings = {}) {
  const file = { bytes, tag: '"1"', ranges: true, length: true, cuts: [], asked: [], open: 0, ...settings };
  file.serve = (request, response) => {
    file.asked.push(request.headers.range ?? 'all');
    if (file.down) return request.socket.destroy();
    if (file.silent) return;
    if (file.status) return response.writeHead(file.status).end();
    file.open++;
    response.on('close', () => file.open--);

    const start = file.ranges ? Number(/\d+/.exec(request.headers.range)?.[0] ?? 0) : 0;
    const gzip = file.gzip && !start;
    const body = gzip ? gzipSync(file.bytes) : file.bytes.subarray(start);
    response.writeHead(start ? 206 : 200, {
      'Cache-Control': file.cacheControl ?? 'no-cache',
      ...(file.tag && { ETag: file.tag }),
      ...(file.length && { 'Content-Length': body.length }),
      ...(gzip && { 'Content-Encoding': 'gzip' }),
      ...(start && { 'Content-Range': `bytes ${start}-${file.bytes.length - 1}/${file.bytes.length}` }),
    });
    const cut = file.cuts.shift();
    if (cut === undefined) return response.end(body);
    file.onCut?.();
    // A client throws away what it has not read when the connection breaks, so it is given a moment.
    response.write(body.subarray(0, cut), () => file.stall || setTimeout(() => request.socket.destroy(), 300));
  };
  return file;
}

/** A route that leads to `target`, which may be changed at any time. */
export function redirect(target) {
  const route = { target, serve: (_, response) => response.writeHead(302, { Location: route.target }).end() };
  return route;
}
