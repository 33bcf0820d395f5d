// The whole public API, as named exports and as the default export.
import { Tensor } from 'onnxruntime-common';
import { env } from './base/env.js';
import './base/from-image.js';
import { modelCache } from './load/cache.js';
import { GenerationContext } from './session/context.js';
import { generate } from './session/generate.js';
import { memoryUsage } from './session/open.js';
import { listBackends } from './session/providers.js';
import { InferenceSession } from './session/session.js';
import { Trainer } from './train/trainer.js';

export type * from 'onnxruntime-common';
export type { BackendName } from './base/backends.js';
export type { Kernel, Placement, Profile } from './base/profile.js';
export type { CachedFile } from './load/cache.js';
export type { ScoredToken } from './session/generate.js';
export type { GenerateOptions } from './session/generate-options.js';
export type { MemoryUsage } from './session/open.js';
export type { BackendStatus, PassedOver } from './session/providers.js';
export { env, GenerationContext, generate, InferenceSession, listBackends, memoryUsage, modelCache, Tensor, Trainer };
export default {
  env,
  GenerationContext,
  generate,
  InferenceSession,
  listBackends,
  memoryUsage,
  modelCache,
  Tensor,
  Trainer,
};
