// Checks of the JavaScript API that hold everywhere. Each takes the package, and runs in Node and on every build
// in Chromium.
import { cancellingChecks } from './cancelling.mjs';
import { errorChecks } from './errors.mjs';
import { fetchingChecks } from './fetching.mjs';
import { loadingChecks } from './loading.mjs';
import { operatorChecks } from './operators.mjs';
import { runningChecks } from './running.mjs';
import { valueChecks } from './values.mjs';

/** The checks that hold on every back end, and the package as it would be with that one for its default. */
export const backendChecks = { ...runningChecks, ...fetchingChecks, ...errorChecks, ...operatorChecks, ...valueChecks };
export const withDefault = (ort, provider) => ({
  ...ort,
  InferenceSession: {
    create: (model, second = {}, ...rest) =>
      ort.InferenceSession.create(
        model,
        typeof second === 'object' ? { executionProviders: [provider], ...second } : second,
        ...rest,
      ),
  },
});

export const checks = { ...loadingChecks, ...backendChecks, ...cancellingChecks };
