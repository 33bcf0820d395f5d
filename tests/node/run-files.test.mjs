// dunlin run on the files that people have, and the settings of a segmenter's site. tests/slow/run-files.test.mjs has more.

import { test } from 'node:test';
import { CHECKS } from '../site/run-checks.mjs';

for (const [name, check] of Object.entries(CHECKS)) if (/folder|cast/.test(name)) test(name, check);
