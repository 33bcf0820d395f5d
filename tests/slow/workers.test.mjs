import { test } from 'node:test';
import { SLOW_CHECKS } from '../workers/checks.mjs';
import { checkInProcess } from '../workers/hosts.mjs';

for (const name of Object.keys(SLOW_CHECKS)) test(name, (t) => checkInProcess(t, name));
