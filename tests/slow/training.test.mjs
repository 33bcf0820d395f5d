// The trainer's longer checks on WebGPU: the loss curves, and most of the gradients.
import { test } from 'node:test';
import { chooseDriver } from '../support/gpu.mjs';
import { CHECKS, isQuickOnGpu } from '../training/checks.mjs';

chooseDriver();

for (const [name, check] of CHECKS) if (!isQuickOnGpu(name)) test(name, (t) => check(t, 'webgpu'));
