import { testAttentionKernels } from '../exports/attention-kernels.mjs';
import { chooseDriver } from '../support/gpu.mjs';

chooseDriver();
testAttentionKernels('webgpu', 'gpu');
