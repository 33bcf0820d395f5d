// node tests/workers/run.mjs CHECK ASSET_FOLDER
import * as ort from '../../dist/dunlin.mjs';
import { runCheck } from './checks.mjs';

// This stays if the process ends with a promise pending.
process.exitCode = 1;
await runCheck(ort, ...process.argv.slice(2));
process.exitCode = 0;
