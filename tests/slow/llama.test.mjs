import { testLlama, testPrompts } from '../generation/llama-checks.mjs';

for (const name of ['fp16-webgpu', 'int4-webgpu']) testLlama(name, 'webgpu');
testPrompts('webgpu');
