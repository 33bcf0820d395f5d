// Checks of the JavaScript API that hold everywhere. Each takes the package, and runs in Node and on every build
// in Chromium.
import { cancellingChecks } from './cancelling.mjs';
import { errorChecks } from './errors.mjs';
import { loadingChecks } from './loading.mjs';
import { operatorChecks } from './operators.mjs';
import { runningChecks } from './running.mjs';

export const checks = { ...loadingChecks, ...runningChecks, ...errorChecks, ...operatorChecks, ...cancellingChecks };
