// The checks that hold on every back end, by name. Each takes the test and a provider.
import { BEHAVIOUR } from './behaviour.mjs';
import { CURVES, followCurve, openTrainer } from './curves.mjs';
import { checkDerivatives, DERIVATIVES } from './derivatives.mjs';
import { FIDELITY } from './fidelity.mjs';

const opener = (t, provider) => (model, options) =>
  openTrainer(t, model, { ...options, executionProviders: [provider] });

export const CHECKS = [
  ...Object.entries(CURVES).map(([name, curve]) => [
    `${name}, follows PyTorch`,
    (t, provider) => followCurve(t, curve, provider),
  ]),
  ...Object.entries(DERIVATIVES).map(([name, graph]) => [
    `the gradients of ${name}`,
    (t, provider) => checkDerivatives(t, graph, provider),
  ]),
  ...Object.entries(BEHAVIOUR).map(([name, check]) => [name, (t, provider) => check(opener(t, provider))]),
  ...Object.entries(FIDELITY).map(([name, check]) => [
    name,
    (t, provider) => check(t, { executionProviders: [provider] }),
  ]),
];

/** SwiftShader is slow to compile, so on WebGPU the rest wait for tests/slow. */
export const isQuickOnGpu = (name) =>
  !/PyTorch|LoRA|1,000|gradients of (?!Conv, with odd|MaxPool, tiling|Gather)/.test(name);
