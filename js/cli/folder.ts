// A site's folder, and the manifest that says which of its files are Dunlin's to replace.
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, sep } from 'node:path';
import type { ModelInfo } from '../site/manifest.js';

export const MANIFEST = 'dunlin.json';

/** It rises only when an older `dunlin` would misread the folder. Every earlier format must still open. */
const FORMAT = 1;
const STAGING = '.dunlin-staging-';

export interface Manifest extends ModelInfo {
  format: number;
  /** The SHA-256 of each file that was written, but for the manifest. */
  files: Record<string, string>;
}

export type Files = Map<string, Uint8Array | string>;

export const sha256 = (content: Uint8Array | string): string => createHash('sha256').update(content).digest('hex');

export function parseManifest(text: string, place: string): Manifest {
  let manifest: Partial<Manifest> | undefined;
  try {
    manifest = JSON.parse(text);
  } catch {
    // It is refused below.
  }
  const format = manifest?.format;
  if (typeof format === 'number' && format > FORMAT)
    throw new Error(`${place} has format ${format}, and this dunlin reads up to ${FORMAT}: install a newer one`);
  if (typeof format !== 'number' || !manifest?.files || typeof manifest.graph?.file !== 'string')
    throw new Error(`${place} is damaged, or was not written by dunlin compile`);
  return manifest as Manifest;
}

export function readManifest(folder: string): Manifest {
  const path = join(folder, MANIFEST);
  if (!existsSync(path)) throw new Error(`${folder} is not a compiled site: it has no ${MANIFEST}`);
  return parseManifest(readFileSync(path, 'utf8'), path);
}

/** Its files, with forward slashes. Links are not followed, nor hidden folders such as .git entered. */
export function listFiles(folder: string, prefix = ''): string[] {
  return readdirSync(join(folder, prefix), { withFileTypes: true }).flatMap((entry) => {
    if (!entry.isDirectory()) return entry.isFile() ? [prefix + entry.name] : [];
    return entry.name.startsWith('.') ? [] : listFiles(folder, `${prefix}${entry.name}/`);
  });
}

/** The manifest of the site that is there, if any. It throws for a folder that holds something else. */
export function claim(folder: string): Manifest | undefined {
  if (!existsSync(folder)) return undefined;
  if (!statSync(folder).isDirectory()) throw new Error(`${folder} is a file, not a folder`);
  if (existsSync(join(folder, MANIFEST))) return readManifest(folder);
  if (readdirSync(folder).every((name) => name.startsWith(STAGING))) return undefined;
  throw new Error(`${folder} is not empty, and dunlin did not write it: choose another folder with --out`);
}

function stage(staging: string, files: Files): void {
  for (const [name, content] of files) {
    mkdirSync(dirname(join(staging, name)), { recursive: true });
    writeFileSync(join(staging, name), content);
  }
}

/**
 * Nothing is touched until every new file is on the disk. They then move in, in their order, so list last those
 * that name the others. Files that the user has added stay.
 */
export function writeSite(folder: string, info: ModelInfo, files: Files): void {
  const hashes = Object.fromEntries([...files].map(([name, content]) => [name, sha256(content)]));
  const earlier = claim(folder)?.files ?? {};
  const hashOf = (name: string): string => sha256(readFileSync(join(folder, name)));
  for (const name of files.keys()) {
    if (!existsSync(join(folder, name)) || [earlier[name], hashes[name]].includes(hashOf(name))) continue;
    const fault = earlier[name] ? 'has been edited' : 'was not written by dunlin';
    throw new Error(`${join(folder, name)} ${fault}, and would be lost: move it away, or choose another folder`);
  }

  const manifest: Manifest = { format: FORMAT, ...info, files: hashes };
  const all: Files = new Map(files).set(MANIFEST, `${JSON.stringify(manifest, null, 2)}\n`);
  mkdirSync(folder, { recursive: true });
  const staging = mkdtempSync(folder + sep + STAGING);
  try {
    stage(staging, all);
    for (const name of all.keys()) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      renameSync(join(staging, name), join(folder, name));
    }
  } finally {
    rmSync(staging, { recursive: true });
  }

  for (const name of listFiles(folder)) {
    if (all.has(name) || !earlier[name] || earlier[name] !== hashOf(name)) continue;
    rmSync(join(folder, name));
    if (!readdirSync(dirname(join(folder, name))).length) rmdirSync(dirname(join(folder, name)));
  }
}
