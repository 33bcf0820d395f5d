// Writes the `dunlin` command into dist/cli/, with the files that it copies to a site.
import { chmodSync, copyFileSync, mkdirSync } from 'node:fs';
import { build } from 'esbuild';

/** The bundled CommonJS packages need `require`. */
const COMMAND_HEAD = `#!/usr/bin/env node
/*! Dunlin, MIT licence. Includes commander, cli-progress, json5, mrmime and onnxruntime-common, all MIT licence. */
const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);`;

/**
 * Leaves an import to run time, under another name.
 * @type {(filter: RegExp, path: string) => import('esbuild').Plugin}
 */
const leave = (filter, path) => ({
  name: 'leave',
  setup: (build) => build.onResolve({ filter }, () => ({ path, external: true })),
});

/** @param {string} version */
export async function bundleCommand(version) {
  mkdirSync('dist/cli/site', { recursive: true });
  for (const name of ['index.html', 'model.mjs.in', 'model.d.mts.in'])
    copyFileSync(`js/site/${name}`, `dist/cli/site/${name}`);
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
      plugins: [leave(/^\.\.\/index\.js$/, '../dunlin.mjs')],
    }),
    build({ ...small, entryPoints: ['js/site/offline.ts', 'js/site/page.css'] }),
    build({
      ...small,
      entryPoints: ['js/site/loader.ts', 'js/site/page.ts'],
      format: 'esm',
      plugins: [leave(/^\.\.\/index\.js$/, './dunlin.js'), leave(/^\.\/loader\.js$/, './loader.js')],
    }),
  ]);
  chmodSync('dist/cli/main.mjs', 0o755);
}
