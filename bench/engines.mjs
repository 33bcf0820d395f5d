// The scripts that a page imports, for each of the engines that are compared.
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ROOT } from '../scripts/server.mjs';

export const PEER = 'node_modules/onnxruntime-web';
export const ENGINES = { peer: `/${PEER}/dist/ort.wasm.min.mjs`, dunlin: '/dist/dunlin.mjs' };

/** The peer has two WebGPU engines, and neither is always the faster. */
export const WEBGPU_PEERS = { ort: `/${PEER}/dist/ort.min.mjs`, 'ort.webgpu': `/${PEER}/dist/ort.webgpu.min.mjs` };

/** Another build of Dunlin, for comparing before and after. */
export const BASELINE = '/baseline/dunlin.mjs';

/** The server's mounts. `baseline` is the other build's dist/ folder, or empty. */
export function mountsWith(baseline) {
  if (!baseline) return { '/': ROOT };
  if (!existsSync(join(baseline, 'dunlin.mjs'))) throw new Error(`--baseline: there is no dunlin.mjs in ${baseline}`);
  return { '/': ROOT, '/baseline/': resolve(baseline) };
}

export const versionOf = (folder) => JSON.parse(readFileSync(join(ROOT, folder, 'package.json'))).version;
