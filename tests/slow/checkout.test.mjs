// A new copy of the project, in a folder with a space in its path, builds and runs as the README says.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { folderWith } from '../support/folder.mjs';

function newCheckout(t) {
  const paths = execFileSync('git', ['ls-files', '-z'], { encoding: 'utf8' }).split('\0').filter(Boolean);
  const folder = folderWith(t, Object.fromEntries(paths.map((path) => [path, readFileSync(path)])));
  const shell = (command) => execFileSync('sh', ['-c', command], { cwd: folder, encoding: 'utf8' });
  shell('chmod +x scripts/*.sh');
  return { folder, shell };
}

/** The README's first block of code in this language that holds this text. */
function readmeBlock(language, text) {
  const blocks = readFileSync('README.md', 'utf8').matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'));
  return Array.from(blocks, ([, code]) => code).find((code) => code.includes(text));
}

test("the README's C example builds and runs", (t) => {
  const { folder, shell } = newCheckout(t);
  writeFileSync(join(folder, 'example.c'), readmeBlock('c', 'main'));
  assert.match(shell(readmeBlock('sh', 'example.c')), /^10 logits, the first -?\d/m);
});

test("the README's JavaScript example runs on a new build", (t) => {
  const { folder, shell } = newCheckout(t);
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  writeFileSync(join(folder, 'example.mjs'), readmeBlock('js', 'InferenceSession'));
  shell('make build --old-file=node_modules/.package-lock.json');
  assert.match(shell('node example.mjs'), /\[ 1, 10 \]/);
});
