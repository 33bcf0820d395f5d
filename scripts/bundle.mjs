// Writes dist/: the scripts, the types, and the builds of the core named as arguments (from build/wasm).
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { build, transform } from 'esbuild';
import { bundleChat } from './bundle-chat.mjs';
import { bundleCommand } from './bundle-cli.mjs';
import { bundleMedia } from './bundle-media.mjs';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const NOTICE = `/*! Dunlin ${version}, MIT licence. Includes onnxruntime-common, (c) Microsoft Corporation, and xxhash-wasm, (c) Michael Jungo, both MIT licence. */`;

/**
 * @param {string} name
 * @param {string[]} args
 */
async function runTool(name, ...args) {
  await promisify(execFile)(`node_modules/.bin/${name}`, args).catch(({ stdout, stderr }) => {
    console.error(`${name} failed:\n${stdout}${stderr}`);
    process.exit(1);
  });
}

/**
 * @param {string} outfile
 * @param {import('esbuild').BuildOptions} options
 */
async function script(outfile, { define, ...options }) {
  await build({
    entryPoints: ['js/index.ts'],
    outfile: `dist/${outfile}`,
    bundle: true,
    minify: true,
    lineLimit: 500, // Node prints the whole line of an uncaught error
    target: 'es2021',
    banner: { js: NOTICE },
    define: { DUNLIN_VERSION: JSON.stringify(version), ...define },
    ...options,
  });
  const marked = readFileSync(`dist/${outfile}`, 'utf8')
    // The line limit splits strings too, and Vite does not follow an address that is split.
    .replace(/(new\s+URL|import)\(\s*"[^"]*"/g, (address) => address.replaceAll('\\\n', ''))
    // The minifier drops comments, and bundlers need these to leave the import of dunlin-plain.js to the browser.
    .replace(/import\((?=\s*[\w$]+\s*\.href)/, '$&/* webpackIgnore: true *//* @vite-ignore */');
  writeFileSync(`dist/${outfile}`, marked);
}

/**
 * The formats with no `import.meta` learn their own address from an expression, as they start.
 * @param {string} outfile
 * @param {string} address
 * @param {import('esbuild').BuildOptions & { open?: string, close?: string }} options
 */
function scriptWithAddress(outfile, address, { open = '', close = '', ...options }) {
  return script(outfile, {
    define: { 'import.meta.url': 'dunlinUrl' },
    banner: { js: `${NOTICE}\n${open}"use strict";const dunlinUrl=${address};` },
    footer: { js: close },
    ...options,
  });
}

/** @type {(output: string, input: string) => boolean} */
const isFresh = (output, input) => existsSync(output) && statSync(output).mtimeMs > statSync(input).mtimeMs;

/** wasm-opt's passes that leave the kernels' instructions in their order. The rest would save only 0.7% more. */
const TIDYING = ['duplicate-function-elimination', 'reorder-locals', 'remove-unused-names', 'merge-blocks', 'vacuum'];

/**
 * Drops the names and the linker's padding. What has no vector kernels takes all of the first level's passes.
 * @param {string} name
 */
async function shrink(name) {
  const [input, output] = [`build/wasm/dunlin-${name}.wasm`, `dist/dunlin-${name}.wasm`];
  if (isFresh(output, input)) return;
  await runTool(
    'wasm-opt',
    input,
    ...(/^(simd|relaxed)/.test(name) ? TIDYING.map((pass) => `--${pass}`) : ['-O1']),
    ...(name.endsWith('threads') ? ['--enable-threads', '--enable-bulk-memory'] : []),
    '--strip-debug',
    '--strip-producers',
    '-o',
    output,
  );
}

/** Writes the scalar build as JavaScript: a module whose default export makes an instance. */
async function translate() {
  const [input, raw, output] = ['build/wasm/dunlin-js.wasm', 'build/wasm/dunlin-plain.js', 'dist/dunlin-plain.js'];
  if (isFresh(output, input)) return;
  await runTool('wasm2js', input, '--emscripten', '-O1', '-o', raw);
  // A memory that cannot grow must say so as WebAssembly's does, and not throw through the core.
  const text = readFileSync(raw, 'utf8').replace(/var newBuffer = .*/, 'try { $& } catch { return -1; }');
  const { code } = await transform(`export default ${text}`, { minify: true });
  writeFileSync(output, code);
}

/**
 * Empties the modules that the proxy never calls, since it has no GPU, leaves profiles to the page, and makes no tensor
 * of an image.
 * @type {import('esbuild').Plugin}
 */
const CPU_ONLY = {
  name: 'cpu-only',
  setup(build) {
    build.onResolve({ filter: /\/(attach|weights|kv-cache|profile|tensor-(factory|conversion)-impl)\.js$/ }, () => ({
      path: 'empty',
      namespace: 'empty',
    }));
    build.onLoad({ filter: /^/, namespace: 'empty' }, () => ({ contents: 'module.exports = {};' }));
  },
};

/** An asset's address in js/base/assets.ts, and its name. */
const ASSET_ADDRESS = /new URL\('\.\/([\w.-]+)[^']*', import\.meta\.url\)/g;

/** Writes dist/embedded/: the module again, with each asset as a module of its own that it imports when needed. */
function embed() {
  const source = readFileSync('js/base/assets.ts', 'utf8');
  for (const [, name] of source.matchAll(ASSET_ADDRESS)) {
    if (!existsSync(`dist/${name}`)) continue;
    const packed = gzipSync(readFileSync(`dist/${name}`), { level: 9 }).toString('base64');
    writeFileSync(`dist/embedded/${name}.mjs`, `export default "${packed}";\n`);
  }
  const contents = source.replace(ASSET_ADDRESS, "embeddedAsset('$1', import('./$1.mjs'))");
  return script('embedded/dunlin.mjs', {
    format: 'esm',
    inject: ['js/base/embedded.ts'],
    plugins: [
      {
        name: 'embed',
        setup(build) {
          build.onLoad({ filter: /base.assets\.ts$/ }, () => ({ contents, loader: 'ts' }));
          build.onResolve({ filter: /^\.\/dunlin-.*\.mjs$/ }, () => ({ external: true }));
        },
      },
    ],
  });
}

/** Writes the module for an AudioWorklet, with the engine inside it. */
function bundleForWorklet() {
  return script('dunlin-worklet.mjs', {
    entryPoints: ['js/worklet/index.ts'],
    format: 'esm',
    inject: ['js/worklet/globals.ts'],
    loader: { '.wasm': 'binary' },
    plugins: [
      {
        name: 'worklet',
        setup: (build) =>
          build.onResolve({ filter: /\/assets\.js$/ }, () => ({ path: resolve('js/worklet/assets.ts') })),
      },
    ],
  });
}

rmSync('dist/types', { recursive: true, force: true }); // tsc would leave those of files that have moved
mkdirSync('dist/embedded', { recursive: true });
// Applications import the addresses of onnxruntime's binaries to set wasmPaths. package.json exports these for them.
writeFileSync('dist/empty.wasm', Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0));
writeFileSync('dist/empty.mjs', 'export default undefined;\n');
await Promise.all([
  script('dunlin.mjs', { format: 'esm' }),
  scriptWithAddress('dunlin.cjs', 'require("node:url").pathToFileURL(__filename)', { format: 'cjs' }),
  scriptWithAddress('dunlin.js', 'globalThis.document?.currentScript?.src||globalThis.location?.href', {
    format: 'iife',
    globalName: 'api',
    open: '(()=>{',
    close: 'globalThis.dunlin=globalThis.ort=api})();',
  }),
  script('dunlin-operators.js', { entryPoints: ['js/operators/index.ts'], format: 'esm', banner: {} }),
  script('dunlin-worker.js', { entryPoints: ['js/wasm/worker.ts'], format: 'iife', banner: {} }),
  scriptWithAddress('dunlin-proxy.js', 'undefined', {
    entryPoints: ['js/proxy/server.ts'],
    format: 'iife',
    plugins: [CPU_ONLY],
  }),
  bundleMedia(),
  bundleChat(),
  ...['training', 'webgpu', 'webgl'].flatMap((name) => [name, `${name}-threads`]).map(shrink),
  runTool('tsc', '--emitDeclarationOnly'),
  ...process.argv
    .slice(2)
    .map((name) => (name === 'js' ? translate() : name === 'compiler' ? bundleCommand(version) : shrink(name))),
]);
await Promise.all([embed(), existsSync('dist/dunlin-simd.wasm') && bundleForWorklet()]);
