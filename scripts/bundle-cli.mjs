// Writes the `dunlin` command into dist/cli/, with the files that it copies to a site.
import { chmodSync, copyFileSync, mkdirSync } from 'node:fs';
import { build } from 'esbuild';

/** The bundled CommonJS packages need `require`. */
const COMMAND_HEAD = `#!/usr/bin/env node
/*! Dunlin, MIT licence. Includes commander, cli-progress, csv-parse, fflate, json5, mrmime and onnxruntime-common, all MIT licence. */
const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);`;

/**
 * Leaves an import to run time, under another name.
 * @type {(filter: RegExp, path: string) => import('esbuild').Plugin}
 */
const leave = (filter, path) => ({
  name: 'leave',
  setup: (build) => build.onResolve({ filter }, () => ({ path, external: true })),
});

const PAGES = ['plain', 'classify', 'segment'];
const [ENGINE, MEDIA] = [/^(\.\.\/)+index\.js$/, /\/media\/index\.js$/];

/** @param {string} version */
export async function bundleCommand(version) {
  mkdirSync('dist/cli/site', { recursive: true });
  for (const name of ['index.html', 'model.mjs.in', 'model.d.mts.in'])
    copyFileSync(`js/site/${name}`, `dist/cli/site/${name}`);
  for (const page of PAGES) copyFileSync(`js/site/pages/${page}.html`, `dist/cli/site/${page}.html`);
  copyFileSync('build/wasm/dunlin-compiler.wasm', 'dist/cli/compiler.wasm');
  const small = { bundle: true, minify: true, target: 'es2021', outdir: 'dist/cli/site' };
  await Promise.all([
    build({
      entryPoints: ['js/cli/main.ts'],
      outfile: 'dist/cli/main.mjs',
      bundle: true,
      platform: 'node',
      format: 'esm',
      target: 'node20',
      banner: { js: COMMAND_HEAD },
      define: { DUNLIN_VERSION: JSON.stringify(version) },
      plugins: [
        leave(ENGINE, '../dunlin.mjs'),
        leave(MEDIA, '../media/media.js'),
        leave(/^\.\.\/chat\/index\.js$/, '../dunlin-chat.mjs'),
      ],
    }),
    build({ ...small, entryPoints: ['js/site/offline.ts', 'js/site/page.css'] }),
    build({
      ...small,
      entryPoints: ['js/site/loader.ts', ...PAGES.map((page) => `js/site/pages/${page}.ts`)],
      entryNames: '[name]',
      format: 'esm',
      plugins: [leave(ENGINE, './dunlin.js'), leave(MEDIA, './media.js'), leave(/^\.\.\/loader\.js$/, './loader.js')],
    }),
  ]);
  chmodSync('dist/cli/main.mjs', 0o755);
}
