// dunlin run on the files that people have, and the settings of a segmenter's site.

import { test } from 'node:test';
import { CHECKS } from '../site/run-checks.mjs';

for (const [name, check] of Object.entries(CHECKS)) test(name, check);
