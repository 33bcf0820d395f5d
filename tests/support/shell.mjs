import { execFileSync } from 'node:child_process';

/** Runs a command line in a folder, and gives what it printed. A failure's error has both streams. */
export function shell(command, cwd = '.', variables = {}) {
  try {
    const env = { ...process.env, ...variables };
    return execFileSync('sh', ['-c', command], { cwd, env, encoding: 'utf8', stdio: 'pipe' });
  } catch ({ stdout, stderr }) {
    throw new Error(`${command} failed:\n${stdout}${stderr}`);
  }
}
