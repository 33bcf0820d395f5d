// Settings: onnxruntime's `env`, with Dunlin's own under `env.dunlin`.
import { env as commonEnv, type Env } from 'onnxruntime-common';
import { printableLines } from './text.js';

/** Set by scripts/bundle.mjs. */
declare const DUNLIN_VERSION: string;

export interface DunlinFlags {
  /** The folder that holds Dunlin's `.wasm` files and worker script. By default, that of the engine's script. */
  assetPath?: string | URL;
}

export interface DunlinEnv extends Env {
  readonly dunlin: DunlinFlags;
  readonly versions: Env['versions'] & { readonly dunlin: string };
}

export const env: DunlinEnv = Object.assign(commonEnv, {
  dunlin: {},
  // Libraries read `web` to learn which API they have.
  versions: { ...commonEnv.versions, web: commonEnv.versions.common, dunlin: DUNLIN_VERSION },
});

// Never read. Where it is unset, transformers.js points it at a CDN and downloads onnxruntime's 28 MB binary.
env.wasm.wasmPaths = './';

const SEVERITIES = ['verbose', 'info', 'warning', 'error', 'fatal'];

/** @internal Prints a warning, unless the session's log level, or else `env.logLevel`, is above that. */
export function warn(message: string, level = SEVERITIES.indexOf(env.logLevel ?? 'warning')): void {
  if (level <= SEVERITIES.indexOf('warning')) console.warn(`dunlin: ${printableLines(message)}`);
}
