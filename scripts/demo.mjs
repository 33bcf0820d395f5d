// Serves the examples. Takes a port, for which it picks a free one if that is in use, and the example to open at.
import { join } from 'node:path';
import { ROOT, serve } from './server.mjs';

/** @type {import('./server.mjs').ServerOptions} */
const site = {
  mounts: {
    '/examples/': join(ROOT, 'examples'),
    '/dist/': join(ROOT, 'dist'),
    '/node_modules/@huggingface/tokenizers/': join(ROOT, 'node_modules/@huggingface/tokenizers'),
    '/node_modules/onnxruntime-web/dist/': join(ROOT, 'node_modules/onnxruntime-web/dist'),
    '/examples/translate/model/': join(ROOT, '.cache/generators/t5-small'),
  },
  routes: {
    '/': (_, response) => response.writeHead(302, { Location: `/examples/${process.argv[3] ?? 'demo'}/` }).end(),
  },
};

const { url } = await serve({ ...site, port: Number(process.argv[2] ?? 0) }).catch((error) => {
  if (error.code !== 'EADDRINUSE') throw error;
  return serve(site);
});
console.log(`The demo is at ${url}/ (press Ctrl-C to stop)`);
