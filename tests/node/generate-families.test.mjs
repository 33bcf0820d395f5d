// The files of six families through generate, on wasm. tests/slow/generate.test.mjs has them on WebGPU.
import * as ort from 'dunlin';
import { BUILDER_FILES, testFamily, testVision } from '../generation/context-checks.mjs';

ort.env.wasm.numThreads = 1;
for (const name of BUILDER_FILES) testFamily(ort, name, 'wasm');
testVision(ort, 'wasm');
