// Runs the tasks in pages/ in Chromium. Each page is bundled with its library unmodified, either as it comes, on its
// own onnxruntime-web, or with the alias of docs/migrating.md.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { build } from 'esbuild';
import { launchChromium, openPage, ROOT, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';

export const TRANSFORMERS = { script: 'transformers.mjs', library: '@huggingface/transformers' };
export const TRANSFORMERS_3 = {
  script: 'transformers.mjs',
  library: 'transformers-3',
  alias: { '@huggingface/transformers': 'transformers-3' },
};
export const VAD = { script: 'vad.mjs', library: '@ricky0123/vad-web' };

const APPS = join(ROOT, 'tests/apps');
/** A download from elsewhere fails, and shows as a problem. */
const NO_NETWORK = { 'Content-Security-Policy': "default-src 'self' blob: data: 'unsafe-eval'" };

async function bundle({ script, alias }, engine) {
  const { outputFiles } = await build({
    entryPoints: [join(APPS, 'pages', script)],
    absWorkingDir: APPS,
    alias,
    plugins: engine === 'dunlin' ? [toDunlin] : [],
    bundle: true,
    format: 'esm',
    write: false,
  });
  return outputFiles[0].contents;
}

const toDunlin = {
  name: 'alias',
  setup: (build) => build.onResolve({ filter: /^onnxruntime-web/ }, () => ({ path: join(ROOT, 'dist/dunlin.mjs') })),
};

/** The address of the binaries of the library's own onnxruntime-web. */
function peerBinaries({ library }) {
  const entry = createRequire(join(APPS, 'node_modules', library, 'package.json')).resolve('onnxruntime-web');
  return `/${relative(ROOT, dirname(entry))}/`;
}

/** For a test file: gives `onPeer` and `onDunlin`. Each takes a client, a task's name and its options. */
export function useClients({ before, after }) {
  let browser;
  before(async () => {
    browser = await launchChromium(WEBGPU_ARGS);
  });
  after(() => browser?.close());

  async function perform(engine, client, task, options) {
    const server = await serve({ routes: { '/dist/app.mjs': await bundle(client, engine) }, headers: NO_NETWORK });
    const page = await openPage(browser, server.url);
    const requests = [];
    page.on('request', (request) => requests.push(request.url()));
    try {
      const result = await page.evaluate(
        async ([task, options]) => (await import('/dist/app.mjs'))[task](options),
        [task, options],
      );
      return { result, requests, problems: page.problems };
    } finally {
      await Promise.all([page.close(), server.close()]);
    }
  }

  const peerResults = new Map();

  return {
    async onPeer(client, task, options = {}) {
      const key = JSON.stringify([client, task, options]);
      if (!peerResults.has(key))
        peerResults.set(key, await perform('peer', client, task, { ...options, binaries: peerBinaries(client) }));
      const { result, requests } = peerResults.get(key);
      assert.ok(requests.some((url) => /ort-wasm.*\.wasm$/.test(url)));
      return result;
    },
    async onDunlin(client, task, options) {
      const { result, requests, problems } = await perform('dunlin', client, task, { ...options });
      assert.ok(requests.some((url) => /dunlin-.*\.wasm$/.test(url)));
      assert.deepEqual(
        requests.filter((url) => /ort-wasm|onnxruntime/.test(url)),
        [],
      );
      // The libraries ask for files that a model need not have.
      assert.deepEqual(
        problems.filter((problem) => !problem.includes('404')),
        [],
      );
      return result;
    },
  };
}
