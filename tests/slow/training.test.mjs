// The trainer's longer checks on WebGPU: the loss curves, and most of the gradients.
import { test } from 'node:test';
import { chooseDriver } from '../support/gpu.mjs';
import { CHECKS, isQuickOnGpu } from '../training/checks.mjs';

chooseDriver();

// A curve compiles hundreds of shaders, so each network follows only its first.
const isSecondCurve = (name) => /decoder|soft labels/.test(name);

for (const [name, check] of CHECKS) {
  if (!isQuickOnGpu(name) && !isSecondCurve(name)) test(name, (t) => check(t, 'webgpu'));
}
