// A visitor's actions on the fine-tuning page, and made-up microscope images with their right masks.
import { readFileSync } from 'node:fs';
import { encodeTiff, openImage } from '../../dist/media/media.js';
import { floats, noise } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';
import { file, press } from './visitor.mjs';

export const PAGE = '/examples/finetune/';
export const isReady = (page) => page.locator('#tool:not([inert]) #stage[aria-busy=false]').waitFor();

const LEVELS = [-4, -2, 0, 2];

/** The built-in U-Net's thresholds and shortcut, without the rest. It learns brightness alone. */
const SHALLOW_MODEL = model({
  inputs: { picture: ['float32', ['batch', 3, 'height', 'width']] },
  outputs: { logits: ['float32', ['batch', 4, 'height', 'width']] },
  weights: {
    slopes: floats(
      [4, 3, 1, 1],
      LEVELS.flatMap(() => [1.6, 1.7, 1.8]),
    ),
    levels: floats([4], LEVELS),
    mixture: floats([4, 4, 1, 1], Array(16).fill(0)),
    bias: floats([4], [0.1, 0, 0, 0]),
  },
  nodes: [
    node('Conv', ['picture', 'slopes', 'levels'], ['sums']),
    node('Tanh', ['sums'], ['features']),
    node('Constant', [], ['gain'], { value: floats([], [20]) }),
    node('Conv', ['features', 'mixture', 'bias'], ['mixed']),
    node('Mul', ['mixed', 'gain'], ['logits']),
  ],
});

/** Every question is answered with `page.answer`, and its text is kept in `page.questions`. */
export async function openLab({ visit, device }, query = '') {
  const routes = device.isSlow ? { [`${PAGE}unet.onnx`]: SHALLOW_MODEL } : {};
  const page = await visit(`${PAGE}?backend=${device.backend}${query}`, { routes });
  Object.assign(page, { questions: [], answer: true });
  page.on('dialog', (dialog) => {
    page.questions.push(dialog.message());
    return page.answer ? dialog.accept() : dialog.dismiss();
  });
  await isReady(page);
  return page;
}

/** Twelve bits of noisy data in 16, with a value for each pixel. */
export function raster(width, height, levelAt) {
  const { data } = noise([height, width], 1);
  const plane = new Uint16Array(data.length).map((_, i) => levelAt(i % width, Math.floor(i / width)) + 100 * data[i]);
  return { width, height, channels: [plane], maxValue: 65535 };
}

/** Bright discs, with their centres at 16 + 32 k. */
export const isInCell = (x, y) => Math.hypot((x % 32) - 16, (y % 32) - 16) < 9;
export const cells = (width, height) => raster(width, height, (x, y) => (isInCell(x, y) ? 3000 : 400));
export const tiff = async (name, slices) => file(name, await encodeTiff(slices));

export async function chooseImage(page, image) {
  await page.setInputFiles('#image-file', image);
  await page.locator('#images option:checked').getByText(image.name, { exact: true }).waitFor({ state: 'attached' });
  await page.locator('#image-status:empty').waitFor({ state: 'attached' });
  await isReady(page);
}

/** Where the centres of some of the image's pixels are on the screen. */
export async function onScreen(page, points) {
  await page.locator('#frame').scrollIntoViewIfNeeded();
  const box = await page.locator('#sheet').boundingBox();
  const zoom = box.width / (await page.locator('#image').evaluate((canvas) => canvas.width));
  return points.map(([x, y]) => ({ x: box.x + (x + 0.5) * zoom, y: box.y + (y + 0.5) * zoom }));
}

/** Puts fingers down, moves them, and lifts them. Each frame is a list of points. */
export async function touch(page, frames) {
  const session = await page.context().newCDPSession(page);
  for (const [index, points] of frames.entries()) {
    const type = points.length > (frames[index - 1]?.length ?? 0) ? 'touchStart' : 'touchMove';
    await session.send('Input.dispatchTouchEvent', {
      type,
      touchPoints: points.map((point, id) => ({ ...point, id })),
    });
  }
  await session.send('Input.dispatchTouchEvent', { type: 'touchEnd', touchPoints: [] });
  await session.detach();
}

/** A stroke through [x, y, x, y...] of the image, by a finger where the screen takes one. */
export async function paint(page, tool, path) {
  await page.getByRole('radio', { name: tool }).check();
  const points = await onScreen(
    page,
    Array.from({ length: path.length / 2 }, (_, i) => path.slice(2 * i, 2 * i + 2)),
  );
  if (await page.evaluate(() => navigator.maxTouchPoints))
    return touch(
      page,
      points.map((point) => [point]),
    );
  for (const [index, { x, y }] of points.entries()) {
    await page.mouse.move(x, y);
    if (index === 0) await page.mouse.down();
  }
  await page.mouse.up();
}

/** Strokes for `cells`, which go near the edge of a disc on both sides. */
export async function labelCells(page) {
  await paint(page, 'Class 1', [10, 16, 22, 16]);
  await paint(page, 'Class 1', [48, 42, 48, 54]);
  await paint(page, 'Background', [28, 16, 36, 16, 32, 32, 16, 28, 3, 30, 3, 3]);
}

export const stepsOf = async (page) => Number((await page.textContent('#steps')).replaceAll(',', ''));

/** Trains until the page has counted this many steps. */
export async function trainTo(page, steps) {
  await press(page, 'Train');
  await page.waitForFunction(
    (steps) => document.getElementById('steps').textContent.replaceAll(',', '') >= steps,
    steps,
  );
  await pause(page);
}

export async function pause(page) {
  await press(page, 'Pause');
  await page.getByText('Paused after').waitFor();
  await isReady(page);
}

/** The red, green, blue and opacity of a pixel of one of the layers: image, mask or labels. */
export const pixelAt = (page, layer, x, y) =>
  page
    .locator(`canvas#${layer}`)
    .evaluate((canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data], [x, y]);

export const layerOf = (page, layer) => page.locator(`canvas#${layer}`).evaluate((canvas) => canvas.toDataURL());

/** 1 where a layer has been drawn on. */
export const coverOf = (page, layer) =>
  page.locator(`canvas#${layer}`).evaluate((canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    return Array.from({ length: data.length / 4 }, (_, pixel) => Math.sign(data[4 * pixel + 3]));
  });

export async function saved(page, button) {
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, button)]);
  return file(download.suggestedFilename(), readFileSync(await download.path()));
}

/** The first channel of each slice of a file. */
export async function planesOf({ buffer }) {
  const image = await openImage(new Uint8Array(buffer));
  return Promise.all(Array.from({ length: image.slices }, async (_, slice) => (await image.read(slice)).channels[0]));
}

/** Intersection over union, of the pixels that are not 0. */
export function overlap(mask, truth) {
  const count = (test) => mask.reduce((sum, value, pixel) => sum + Boolean(test(value, truth[pixel])), 0);
  return count((a, b) => a && b) / count((a, b) => a || b);
}
