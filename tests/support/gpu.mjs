// WebGPU for tests. It is Chromium's SwiftShader, so that they run anywhere, unless DUNLIN_GPU=real is set.
// In Node, DUNLIN_GPU=lavapipe takes Mesa's.
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { REAL_GPU_ARGS, ROOT } from './browser.mjs';
import { findChromium } from './find-chromium.mjs';

const isReal = process.env.DUNLIN_GPU === 'real';

export const WEBGPU_ARGS = [
  '--enable-unsafe-webgpu',
  ...(isReal ? REAL_GPU_ARGS : ['--use-webgpu-adapter=swiftshader']),
];

/** Without these, SwiftShader's device is lost when it draws on a canvas. They slow every page down. */
export const WEBGPU_CANVAS_ARGS = [
  ...WEBGPU_ARGS,
  ...(isReal ? [] : ['--enable-features=Vulkan', '--use-vulkan=swiftshader', '--use-angle=swiftshader']),
];

export const WEBGL_ARGS = isReal ? REAL_GPU_ARGS : [];

/** scripts/need.sh installs it in one of two places. */
function chooseLavapipe() {
  const folder = join([join(ROOT, '.cache/lavapipe'), '/usr'].find(existsSync), 'share/vulkan/icd.d');
  const files = readdirSync(folder).filter((name) => name.startsWith('lvp_'));
  process.env.VK_ICD_FILENAMES = files.map((name) => join(folder, name)).join(':');
}

/** Points Node's Dawn at SwiftShader's Vulkan driver. Where there is none, Dawn takes what the machine has. */
export function chooseDriver() {
  process.env.XDG_RUNTIME_DIR ??= tmpdir(); // the Vulkan drivers complain without one
  if (isReal) return;
  if (process.env.DUNLIN_GPU === 'lavapipe') return chooseLavapipe();
  const program = realpathSync(findChromium());
  const driver = [dirname(program), join(dirname(program), '../lib', basename(program))]
    .map((folder) => join(folder, 'vk_swiftshader_icd.json'))
    .find(existsSync);
  if (driver) process.env.VK_ICD_FILENAMES = driver;
}

let dawn;

/** Node's `navigator.gpu`. */
export async function nodeGpu() {
  chooseDriver();
  dawn ??= (await import('webgpu')).create(['disable-dawn-features=timestamp_quantization']);
  return dawn;
}
