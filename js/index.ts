// The whole public API, as named exports and as the default export.
import { Tensor } from 'onnxruntime-common';
import { env } from './env.js';
import { generate } from './generate.js';
import { modelCache } from './load/cache.js';
import { memoryUsage } from './open.js';
import { listBackends } from './providers.js';
import { InferenceSession } from './session.js';
import { Trainer } from './train/trainer.js';

export type * from 'onnxruntime-common';
export type { BackendName } from './backends.js';
export type { GenerateOptions } from './generate.js';
export type { CachedFile } from './load/cache.js';
export type { MemoryUsage } from './open.js';
export type { Kernel, Placement, Profile } from './profile.js';
export type { BackendStatus, PassedOver } from './providers.js';
export { env, generate, InferenceSession, listBackends, memoryUsage, modelCache, Tensor, Trainer };
export default { env, generate, InferenceSession, listBackends, memoryUsage, modelCache, Tensor, Trainer };
