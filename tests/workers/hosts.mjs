// Runs a check of checks.mjs where a hang can be ended: in a process of its own, or in a page.
import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { folderWith } from '../support/folder.mjs';
import { CHECKS, SLOW_CHECKS } from './checks.mjs';
import { FAULTS, prelude } from './faults.mjs';

export const TIMEOUT_MS = 240_000;

/** A folder with the package's assets, and the check's fault in one of them. */
export function assetsFor(t, name) {
  const [script, fault] = FAULTS[{ ...CHECKS, ...SLOW_CHECKS }[name].fault] ?? [];
  const files = readdirSync('dist').filter((file) => /^dunlin-(?!plain)/.test(file));
  const content = (file) =>
    file === script ? prelude(fault) + readFileSync(`dist/${file}`) : readFileSync(`dist/${file}`);
  return folderWith(t, Object.fromEntries(files.map((file) => [file, content(file)])));
}

/** `program` is Node or Bun. It must reach the end of the check, and then exit by itself. */
export async function checkInProcess(t, name, program = process.execPath) {
  const args = ['tests/workers/run.mjs', name, assetsFor(t, name)];
  await promisify(execFile)(program, args, { timeout: TIMEOUT_MS, killSignal: 'SIGKILL' });
}

/** The options for a server whose pages `checkInPage` can use. */
export const serving = (t, name) => ({ mounts: { '/': '.', '/faulty/': assetsFor(t, name) } });

export const checkInPage = (page, name) =>
  page.evaluate(async (name) => {
    const [ort, { runCheck }] = await Promise.all([import('/dist/dunlin.mjs'), import('/tests/workers/checks.mjs')]);
    await runCheck(ort, name, '/faulty/');
  }, name);
