// The `dunlin` command, in a process of its own.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/server.mjs';

export const COMMAND = join(ROOT, 'dist/cli/main.mjs');
export const MNIST = join(ROOT, 'examples/demo/mnist.onnx');

/** Its methods take a line of arguments, split at spaces, and then any that are taken whole. */
export function commandIn(cwd) {
  const start = (line, rest) =>
    spawnSync(process.execPath, [COMMAND, ...line.split(' '), ...rest], { cwd, encoding: 'utf8' });
  return {
    text(line, ...rest) {
      const { status, stdout, stderr } = start(line, rest);
      assert.equal(status, 0, stderr);
      return stdout;
    },
    json(line, ...rest) {
      return JSON.parse(this.text(line, ...rest, '--json'));
    },
    fails(cause, line, ...rest) {
      const { status, stderr } = start(line, rest);
      assert.equal(status, 1);
      assert.match(stderr, /^dunlin: .*\n$/);
      assert.match(stderr, cause);
    },
  };
}

/** Each file's bytes, by its path in the folder. */
export function contentsOf(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  return Object.fromEntries(files.sort().map((name) => [name, readFileSync(join(folder, name))]));
}
