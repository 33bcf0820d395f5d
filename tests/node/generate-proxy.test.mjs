// Contexts, embeddings and the choice of a token with env.wasm.proxy, where the steps run on an executor.
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import * as ort from 'dunlin';
import { CHOICE_CHECKS } from '../generation/choice-checks.mjs';
import { testContexts } from '../generation/context-checks.mjs';

Object.assign(ort.env.wasm, { proxy: true, numThreads: 2 });
testContexts(ort, 'in the proxy', {});
const references = JSON.parse(readFileSync('tests/generation/choices.json'));
for (const [name, check] of Object.entries(CHOICE_CHECKS))
  test(`${name}, in the proxy`, () => check(ort, {}, references));
