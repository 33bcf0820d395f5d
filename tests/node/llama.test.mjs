import { testLlama, testPrompts } from '../generation/llama-checks.mjs';

for (const name of ['fp16-webgpu', 'int4-webgpu', 'int4-cpu']) testLlama(name, 'wasm');
testPrompts('wasm');
testLlama('fp16-webgpu', 'webgpu', 1);
