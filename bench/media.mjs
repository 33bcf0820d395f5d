// What dunlin/media adds to a model's own time on WebGPU, from a camera's frame to a drawn mask.
import { launchChromium, openPage, REAL_GPU_ARGS, serve } from '../tests/support/browser.mjs';
import { WEBGPU_CANVAS_ARGS } from '../tests/support/gpu.mjs';
import { count, readOptions } from './options.mjs';

const TIMES = ['Model alone', 'With a bare copy and clear', 'Frame to mask', 'Added'];

const options = readOptions(
  {
    height: ['720', 'of the frame, whose shape is 16:9; a multiple of 18'],
    frames: ['100', 'the frames to time'],
    software: [false, 'run on SwiftShader, whose times mean nothing'],
  },
  "The model's input has the frame's size, and then two fifths of it.",
);
const [height, frames] = [count('height', options.height), count('frames', options.frames)];
const frameSize = { width: (height * 16) / 9, height };

async function measureAt(browser, url, inputWidth) {
  const page = await openPage(browser, url);
  const task = { frameSize, inputWidth, frames };
  const result = await page.evaluate(async (task) => (await import('/bench/media-page.mjs')).measure(task), task);
  if (result.isFallbackAdapter && !options.software) throw new Error(`${result.adapter} is no real GPU`);
  if (!(result.covered > 0 && result.covered < 1)) throw new Error(`the mask is wrong: it covers ${result.covered}`);
  await page.close();
  return result;
}

const args = options.software ? WEBGPU_CANVAS_ARGS : ['--enable-unsafe-webgpu', ...REAL_GPU_ARGS];
const [browser, server] = await Promise.all([launchChromium(args), serve()]);
try {
  console.log(`| GPU | Frame | Input's width | ${TIMES.map((title) => `${title}, ms`).join(' | ')} | Read-backs |`);
  console.log(`|---|---|--:|${'--:|'.repeat(TIMES.length)}--:|`);
  for (const inputWidth of [frameSize.width, Math.round(0.4 * frameSize.width)]) {
    const { adapter, modelMs, bareMs, wholeMs, readBacks } = await measureAt(browser, server.url, inputWidth);
    const times = [modelMs, bareMs, wholeMs, wholeMs - modelMs].map((time) => time.toFixed(2));
    console.log(`| ${[adapter, `${height}p`, inputWidth, ...times, readBacks].join(' | ')} |`);
  }
} finally {
  await Promise.all([browser.close(), server.close()]);
}
