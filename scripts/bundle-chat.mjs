// Writes `dunlin/chat` beside each form of the engine's module, and the module for JSON schemas that it loads on demand.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const CHAT_NOTICE = `/*! Dunlin, MIT licence. Includes @huggingface/jinja and xxhash-wasm, MIT licence, and @huggingface/tokenizers, Apache 2.0 licence. */`;
const SCHEMA_NOTICE = `/*! Dunlin, MIT licence. Includes @cfworker/json-schema, MIT licence, and XGrammar, Apache 2.0 licence. */`;

/** XGrammar asks Node for paths that it never uses, and only prints why it refuses a schema before it aborts. */
const XGRAMMAR_PLATFORM = `const process = undefined, document = undefined, location = { href: '' };
  let lastLine = '';
  const console = {
    log() {},
    error(line) {
      if (line.startsWith('Aborted')) throw new Error(lastLine.replace(/.*?: /, ''));
      lastLine = line;
    },
  };`;

/**
 * XGrammar's package is a UMD script with one instance. As the body of a function it gives a new one at each call.
 * @type {import('esbuild').Plugin}
 */
const XGRAMMAR = {
  name: 'xgrammar',
  setup(build) {
    const script = readFileSync('node_modules/@mlc-ai/web-xgrammar/lib/index.js', 'utf8');
    const factory = `export function newXGrammar(exports = {}, module = {}) { ${XGRAMMAR_PLATFORM} ${script}\nreturn exports; }`;
    build.onResolve({ filter: /^(xgrammar|module|url)$/ }, ({ path }) => ({ path, namespace: 'umd' }));
    build.onLoad({ filter: /^/, namespace: 'umd' }, ({ path }) => ({ contents: path === 'xgrammar' ? factory : '' }));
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
      inject: ['xgrammar'],
      plugins: [XGRAMMAR],
    }),
  ]);
}
