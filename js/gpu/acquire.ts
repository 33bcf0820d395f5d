// Finds a GPUDevice: the session's own, that of `env.webgpu`, or a new one.
import { env } from '../base/env.js';
import { node } from '../base/platform.js';
import { Gpu } from './device.js';
import { MATRIX_FEATURE } from './tuning.js';

const WANTED_LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxStorageBuffersPerShaderStage',
  'maxComputeWorkgroupStorageSize',
  // An adapter in compatibility mode gives only 128 threads unless it is asked for more.
  'maxComputeInvocationsPerWorkgroup',
  'maxComputeWorkgroupSizeX',
] as const;
const WANTED_FEATURES = ['timestamp-query', 'subgroups', 'shader-f16', MATRIX_FEATURE] as const;
/** Dawn rounds its times to 65 microseconds, which guards a browser's other pages and in Node guards nothing. */
const DAWN_OPTIONS = ['disable-dawn-features=timestamp_quantization'];

const known = new WeakMap<GPUDevice, Gpu>();
let requested: Promise<GPUDevice> | undefined;
/** Dawn stops when nothing refers to this. */
let dawn: GPU | undefined;

function entryPoint(): GPU {
  if (globalThis.navigator?.gpu) return navigator.gpu;
  if (!node) throw new Error('this browser or page has no navigator.gpu');
  try {
    dawn ??= node
      .getBuiltinModule('node:module')
      .createRequire(import.meta.url)('webgpu')
      .create(DAWN_OPTIONS) as GPU;
    return dawn;
  } catch (cause) {
    throw new Error('in Node it needs the "webgpu" package, and Node 20.19 or later', { cause });
  }
}

/** Phones with only OpenGL ES, and computers with only Direct3D 11, have an adapter in compatibility mode alone. */
async function requestAdapter(): Promise<GPUAdapter | null> {
  const { powerPreference, forceFallbackAdapter } = env.webgpu;
  const options = { powerPreference, forceFallbackAdapter };
  const compatible = { ...options, featureLevel: 'compatibility' };
  const gpu = entryPoint();
  return (await gpu.requestAdapter(options)) ?? gpu.requestAdapter(compatible);
}

/** An adapter gives one device only, so the caller's is not used again after a loss. */
async function requestDevice(given: GPUAdapter | undefined): Promise<GPUDevice> {
  const adapter = given ?? (await requestAdapter());
  if (!adapter) throw new Error('there is no GPU adapter');
  const device = await adapter.requestDevice({
    requiredLimits: Object.fromEntries(WANTED_LIMITS.map((name) => [name, adapter.limits[name]])),
    requiredFeatures: WANTED_FEATURES.filter((name) => adapter.features.has(name)),
  });
  Object.assign(env.webgpu, { adapter, device });
  return device;
}

async function gpuOf(device: GPUDevice): Promise<Gpu> {
  const gpu = known.get(device) ?? new Gpu(device, (globalThis.navigator?.gpu ?? dawn)?.wgslLanguageFeatures);
  known.set(device, gpu);
  await gpu.hearOfLoss();
  return gpu;
}

/** The session's own device, or else that of `env.webgpu`, which is made on first use and again after a loss. */
export async function acquireGpu(own?: GPUDevice): Promise<Gpu> {
  const present = own ?? ((await env.webgpu.device) as GPUDevice | undefined);
  const gpu = present && (await gpuOf(present));
  if (gpu && !gpu.lost) return gpu;
  if (own) throw gpu?.lost;
  if ((await env.webgpu.device) !== present) return acquireGpu();
  requested ??= requestDevice(present ? undefined : (env.webgpu.adapter as GPUAdapter | undefined)).finally(() => {
    requested = undefined;
  });
  return gpuOf(await requested);
}
