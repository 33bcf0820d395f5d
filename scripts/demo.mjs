// Serves the demo page. Takes a port, and picks a free one if that is in use.
import { join } from 'node:path';
import { ROOT, serve } from './server.mjs';

/** @type {import('./server.mjs').ServerOptions} */
const site = {
  mounts: { '/examples/': join(ROOT, 'examples'), '/dist/': join(ROOT, 'dist') },
  routes: { '/': (_, response) => response.writeHead(302, { Location: '/examples/demo/' }).end() },
};

const { url } = await serve({ ...site, port: Number(process.argv[2] ?? 0) }).catch((error) => {
  if (error.code !== 'EADDRINUSE') throw error;
  return serve(site);
});
console.log(`The demo is at ${url}/ (press Ctrl-C to stop)`);
