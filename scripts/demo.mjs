// Serves the examples. Takes a port, for which it picks a free one if that is in use, and the example to open at.
import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ROOT, serve } from './server.mjs';

const T5_EXPORT = join(ROOT, '.cache/generators/t5-small');
const T5_PUBLISHED = 'https://huggingface.co/Xenova/t5-small/resolve/main';
const T5_FILES = [
  'tokenizer.json',
  'tokenizer_config.json',
  'onnx/encoder_model.onnx',
  'onnx/decoder_model_merged.onnx',
];

/** @type {(Location: string) => import('./server.mjs').Handler} */
const redirect = (Location) => (_, response) => response.writeHead(302, { Location }).end();

// Until `make translate` has exported T5, which needs Python, the page gets a published export.
const published = (existsSync(join(T5_EXPORT, 'expected.json')) ? [] : T5_FILES).map((file) => [
  `/examples/translate/model/${basename(file)}`,
  redirect(`${T5_PUBLISHED}/${file}`),
]);

/** @type {import('./server.mjs').ServerOptions} */
const site = {
  validators: true,
  mounts: {
    '/examples/': join(ROOT, 'examples'),
    '/dist/': join(ROOT, 'dist'),
    '/node_modules/': join(ROOT, 'node_modules'),
    '/examples/translate/model/': T5_EXPORT,
    '/examples/chat/model/': join(ROOT, '.cache/chat/smollm2'),
    '/examples/site/': join(ROOT, 'build/site'),
  },
  routes: {
    '/': redirect(process.argv[3] ? `/examples/${process.argv[3]}/` : '/examples/'),
    ...Object.fromEntries(published),
  },
};

const { url } = await serve({ ...site, port: Number(process.argv[2] ?? 0) }).catch((error) => {
  if (error.code !== 'EADDRINUSE') throw error;
  return serve(site);
});
console.log(`The demo is at ${url}/ (press Ctrl-C to stop)`);
