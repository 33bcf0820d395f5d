// Damaged .npy files are read faithfully or refused with a reason.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { buildSync } from 'esbuild';
import { SEEDS } from '../fuzz/npy/seeds.mjs';
import { npy } from '../site/models.mjs';
import { seeded } from '../support/seeded.mjs';

const [{ text }] = buildSync({
  entryPoints: ['tests/fuzz/npy/target.mjs'],
  platform: 'node',
  bundle: true,
  format: 'esm',
  write: false,
}).outputFiles;
const { check } = await import(`data:text/javascript,${encodeURIComponent(text)}`);

const ROUNDS = 20_000 * (process.env.DUNLIN_EFFORT ?? 1);
const WORDS = ['0', '1', '0, ', '1, ', '99999999999', '9'.repeat(400), '-', '(', ')', 'True', '>', 'f8', 'b1', 'u2'];

const below = seeded(1);

function damaged(file) {
  const at = below(Math.min(file.length, 80));
  if (!below(8)) return file.subarray(0, below(file.length));
  const piece = below(2) ? Buffer.of(below(256)) : Buffer.from(WORDS[below(WORDS.length)]);
  return Buffer.concat([file.subarray(0, at), piece, file.subarray(at + (below(4) ? piece.length : below(2)))]);
}

test(`${ROUNDS} damaged files`, () => {
  let accepted = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const once = damaged(Buffer.from(SEEDS[round % SEEDS.length]));
    if (check(below(2) ? once : damaged(once))) accepted++;
  }
  assert.ok(accepted > ROUNDS / 20 && accepted < ROUNDS / 2, `${accepted} were accepted`);
});

test('an empty array with a size that cannot be counted is refused', () => {
  assert.equal(check(Buffer.from(npy('|b1', `(0, ${'6'.repeat(30)})`, new Uint8Array()))), false);
});
