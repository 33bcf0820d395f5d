import { testAttentionKernels } from '../exports/attention-kernels.mjs';

testAttentionKernels('wasm', 'cpu');
