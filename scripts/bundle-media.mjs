// Writes dist/media/: `dunlin/media`, and the readers of files, which it imports when it meets one.
import { rmSync } from 'node:fs';
import { build } from 'esbuild';

const NOTICE = `/*! Dunlin, MIT licence. The readers of files include geotiff.js, fast-png, fflate, pako and zstddec (MIT licence), jpeg-js and Zstandard (BSD 3-clause licence), and LERC (Apache licence 2.0). */`;

export async function bundleMedia() {
  rmSync('dist/media', { recursive: true, force: true }); // the chunks' names change with their content
  await build({
    entryPoints: { media: 'js/media/index.ts' },
    outdir: 'dist/media',
    chunkNames: 'media-[name]-[hash]',
    bundle: true,
    splitting: true,
    minify: true,
    format: 'esm',
    target: 'es2021',
    banner: { js: NOTICE },
  });
}
