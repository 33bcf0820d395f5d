// Good .npy files to start from. As a program, it writes them into the folder that it is given.
import { mkdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { npy } from '../../site/models.mjs';

export const SEEDS = [
  npy('<f4', '(2, 3)', new Float32Array(6).fill(1.5)),
  npy('>i2', '(3, 1, 2)', Int16Array.of(1, 2, 3, 4, 5, 6), 'True'),
  npy('<i8', '()', BigInt64Array.of(7n)),
  npy('|b1', '(0, 4)', new Uint8Array()),
];

const [, program, folder] = process.argv;
if (program === fileURLToPath(import.meta.url)) {
  mkdirSync(folder, { recursive: true });
  for (const [number, seed] of SEEDS.entries()) writeFileSync(`${folder}/${number}.npy`, seed);
}
