// Every network of tests/training/exports.py, from both of PyTorch's exporters.
import { test } from 'node:test';
import { exportsIn, followExport } from '../training/exports.mjs';

const FOLDER = '.cache/training-exports';

for (const name of exportsIn(FOLDER)) test(`${name} follows PyTorch`, (t) => followExport(t, FOLDER, name));
