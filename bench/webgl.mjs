// What run.mjs needs to time WebGL.
import { openPage } from '../tests/support/browser.mjs';

export const WEBGL_ON_HARDWARE = ['--enable-gpu', '--ignore-gpu-blocklist'];

/** The card's name. Where there is no real one it ends the benchmark, unless DUNLIN_GPU=software is set. */
export async function webGlRenderer(browser, server) {
  const page = await openPage(browser, server.url);
  const { reason, renderer } = await page.evaluate(async () => {
    const { env, listBackends } = await import('/dist/dunlin.mjs');
    const { reason } = (await listBackends()).find(({ name }) => name === 'webgl');
    const gl = env.webgl.context;
    return { reason, renderer: gl?.getParameter(gl.getExtension('WEBGL_debug_renderer_info').UNMASKED_RENDERER_WEBGL) };
  });
  await page.close();
  if (!reason || (renderer && process.env.DUNLIN_GPU === 'software')) return renderer;
  console.error(`WebGL is not timed, since Chromium has no real GPU here: ${reason}`);
  await browser.close();
  process.exit(0);
}
