// Writes `dunlin/chat` beside each form of the engine's module, and the module for JSON schemas that it loads on demand.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const CHAT_NOTICE = `/*! Dunlin, MIT licence. Includes @huggingface/jinja and xxhash-wasm, MIT licence, and @huggingface/tokenizers, Apache 2.0 licence. */`;
const SCHEMA_NOTICE = `/*! Dunlin, MIT licence. Includes @cfworker/json-schema, MIT licence, and XGrammar, Apache 2.0 licence. */`;

/**
 * XGrammar's package calls itself a module but is a UMD script, which asks Node for paths that it never uses. It is
 * read as CommonJS, and shown no platform.
 * @type {import('esbuild').Plugin}
 */
const XGRAMMAR = {
  name: 'xgrammar',
  setup(build) {
    const hidden = "const process = undefined, document = undefined, location = { href: '' };";
    const script = readFileSync('node_modules/@mlc-ai/web-xgrammar/lib/index.js', 'utf8');
    build.onResolve({ filter: /^(@mlc-ai\/web-xgrammar|module|url)$/ }, ({ path }) => ({ path, namespace: 'umd' }));
    build.onLoad({ filter: /^/, namespace: 'umd' }, ({ path }) => ({
      contents: path.includes('xgrammar') ? hidden + script : '',
    }));
  },
};

/** @type {import('esbuild').BuildOptions} */
const MODULE = { bundle: true, minify: true, format: 'esm', target: 'es2021', lineLimit: 500 };

/**
 * @param {string} folder
 * @param {string} schemaPath
 */
function bundleEntry(folder, schemaPath) {
  /** @type {Record<string, string>} */
  const outside = { '../index.js': './dunlin.mjs', './schema.js': schemaPath };
  return build({
    ...MODULE,
    lineLimit: 0, // it would split an import's address
    entryPoints: ['js/chat/index.ts'],
    outfile: `${folder}/dunlin-chat.mjs`,
    banner: { js: CHAT_NOTICE },
    plugins: [
      {
        name: 'outside',
        setup: (build) =>
          build.onResolve({ filter: /^\./ }, ({ path }) =>
            outside[path] ? { path: outside[path], external: true } : undefined,
          ),
      },
    ],
  });
}

export function bundleChat() {
  return Promise.all([
    bundleEntry('dist', './dunlin-schema.mjs'),
    bundleEntry('dist/embedded', '../dunlin-schema.mjs'),
    build({
      ...MODULE,
      entryPoints: ['js/chat/schema.ts'],
      outfile: 'dist/dunlin-schema.mjs',
      banner: { js: SCHEMA_NOTICE },
      plugins: [XGRAMMAR],
    }),
  ]);
}
