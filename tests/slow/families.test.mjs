import { DECODERS, testDecoder } from '../generation/family-checks.mjs';

for (const name of DECODERS) testDecoder(name, 'webgpu', 1);
