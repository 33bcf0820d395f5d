// Chromium on the machine's own GPU.
import { launchChromium, openPage, REAL_GPU_ARGS } from '../tests/support/browser.mjs';

/**
 * Linux needs --enable-unsafe-webgpu to have WebGPU at all, and that also exposes features that visitors lack, such as
 * subgroup matrices. Dawn hides them again, from workers too, unless `experimental` is set.
 */
export function launchOnGpu({ experimental } = {}) {
  const disabled = ['timestamp_quantization', ...(experimental ? [] : ['allow_unsafe_apis'])];
  return launchChromium(['--enable-unsafe-webgpu', ...REAL_GPU_ARGS, `--disable-dawn-features=${disabled}`]);
}

/** These run in the page. */
const DESCRIBE = {
  async webgpu() {
    // A busy machine's browser may refuse the first request, while its GPU process starts.
    const { info, features } = (await navigator.gpu.requestAdapter()) ?? (await navigator.gpu.requestAdapter()) ?? {};
    const name = info && (info.description || `${info.vendor} ${info.architecture}`.trim());
    return { name, isFallback: info?.isFallbackAdapter, features: [...(features ?? [])] };
  },
  webgl() {
    const gl = new OffscreenCanvas(1, 1).getContext('webgl2');
    return { name: gl?.getParameter(gl.getExtension('WEBGL_debug_renderer_info').UNMASKED_RENDERER_WEBGL) };
  },
};

/** The card's `name`, `isSoftware`, and on WebGPU its `features`. It refuses a software renderer, unless DUNLIN_GPU=software is set. */
export async function describeCard(browser, server, api) {
  const page = await openPage(browser, server.url);
  const { name, isFallback, features } = await page.evaluate(DESCRIBE[api]).finally(() => page.close());
  const advice = 'If the machine has a GPU, put the flags that Chromium needs for it in CHROMIUM_GPU_FLAGS.';
  if (!name) throw new Error(`Chromium has no ${api} here. ${advice}`);
  const isSoftware = isFallback || /swiftshader|llvmpipe|software|basic render/i.test(name);
  if (isSoftware && process.env.DUNLIN_GPU !== 'software')
    throw new Error(
      `${name} is a software renderer, whose times say nothing. ${advice} DUNLIN_GPU=software accepts it.`,
    );
  return { name, isSoftware, features };
}
