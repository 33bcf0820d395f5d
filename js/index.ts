// The whole public API, as named exports and as the default export.
import { Tensor } from 'onnxruntime-common';
import { env } from './env.js';
import { InferenceSession } from './session.js';

export type { Env, OnnxValue, TensorConstructor, TypedTensor } from 'onnxruntime-common';
export type { Kernel, Placement, Profile } from './profile.js';
export { env, InferenceSession, Tensor };
export default { env, InferenceSession, Tensor };
