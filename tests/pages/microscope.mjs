// Real microscope files on the fine-tuning page. They come in two wheels, both under the BSD 3-clause licence.
//
// The spots are a HybISS image from Spotiflow (Dominguez Mantes and others, doi.org/10.1101/2024.02.01.578426).
// The nuclei and their mask come with StarDist, and are from the 2018 Data Science Bowl (Caicedo and others,
// Nature Methods 16.12).
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { openImage } from '../../dist/media/media.js';
import { COMMAND, commandIn } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { chooseImage, isReady, openLab, overlap, paint, planesOf, saved, tiff, trainTo } from './lab.mjs';
import { file } from './visitor.mjs';

const SIDE = 512;
const read = (name, path) => file(name, readFileSync(`.cache/microscope/${path}`));

/** Runs the command that the page shows, and serves the site with `dunlin serve`. */
async function publish(t, page) {
  const model = await saved(page, 'Save the model');
  const folder = folderWith(t, { [model.name]: model.buffer });
  commandIn(folder).text((await page.textContent('#command')).replace('npx dunlin ', ''));
  const server = spawn(process.execPath, [COMMAND, 'serve', 'site', '--port', '0'], {
    cwd: folder,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.after(() => server.kill());
  return /http\S+/.exec(await once(server.stdout, 'data'))[0];
}

async function maskOnSite(page, url, image) {
  const site = await page.context().browser().newPage({ viewport: page.viewportSize() });
  try {
    site.setDefaultTimeout(180_000);
    await site.goto(url);
    await site.getByText('Open a picture, or use the camera.').waitFor();
    await site.setInputFiles('#file', image);
    const { buffer } = await saved(site, 'Save the mask');
    return (await (await openImage(new Uint8Array(buffer))).read()).indices;
  } finally {
    await site.close();
  }
}

/** The brightest pixel of each of a few squares, and a stroke across the dimmest. */
async function labelSpots(page, samples) {
  await page.fill('#brush-size', '2');
  const pixelsOf = (left, top, side) =>
    Array.from({ length: side * side }, (_, i) => (top + Math.floor(i / side)) * SIDE + left + (i % side));
  const brightestOf = (pixels) => pixels.reduce((best, pixel) => (samples[pixel] > samples[best] ? pixel : best));
  for (const corner of [64, 160, 256, 352]) {
    const spot = brightestOf(pixelsOf(corner, corner, 96));
    await paint(page, 'Class 1', [spot % SIDE, Math.floor(spot / SIDE)]);
    const lines = pixelsOf(corner, corner, 64).map((start) => Array.from({ length: 32 }, (_, i) => start + i));
    const [start] = lines.reduce((best, line) =>
      samples[brightestOf(line)] < samples[brightestOf(best)] ? line : best,
    );
    await paint(page, 'Background', [
      start % SIDE,
      Math.floor(start / SIDE),
      (start % SIDE) + 31,
      Math.floor(start / SIDE),
    ]);
  }
}

/** Three lines of the true mask's left half, without the pixels near an edge, which nobody would paint. */
function scribbles(truth) {
  const square = (pixel) =>
    Array.from({ length: 25 }, (_, i) => truth[pixel + (Math.floor(i / 5) - 2) * SIDE + (i % 5) - 2] > 0);
  const isOnLine = (pixel) =>
    pixel % SIDE < SIDE / 2 && [60, 150, 240].some((row) => Math.abs(Math.floor(pixel / SIDE) - row) <= 1);
  const labels = new Uint8Array(truth.length).map((_, pixel) =>
    isOnLine(pixel) && new Set(square(pixel)).size === 1 ? 1 + Math.sign(truth[pixel]) : 0,
  );
  return { width: SIDE, height: SIDE, channels: [labels], maxValue: 255 };
}

export const MICROSCOPE = {
  async "fine-tune: a published site's mask of a real 16-bit image equals the page's"(visitor) {
    const image = read('spots.tif', 'spotiflow/sample_data/images/img_hybiss_2d.tif');
    const [samples] = await planesOf(image);
    assert.ok(new Set(samples).size > 256);
    const page = await openLab(visitor);
    await chooseImage(page, image);
    await labelSpots(page, samples);
    await trainTo(page, 40);

    const white = page.getByLabel('White level of Channel 1, slider');
    for (const contrast of ['automatic', 'fixed']) {
      if (contrast === 'fixed') await white.fill(String((await white.inputValue()) - 20));
      await isReady(page);
      const [mask] = await planesOf(await saved(page, 'Save the mask'));
      const found = mask.filter(Boolean).length;
      assert.ok(found > 100 && found < mask.length / 4, `${found} pixels are spots`);
      const published = await maskOnSite(page, await publish(visitor.t, page), image);
      const differing = mask.filter((value, pixel) => value !== published[pixel]).length;
      visitor.t.diagnostic(`with ${contrast} contrast ${found} pixels are spots, and ${differing} differ`);
      assert.equal(differing, 0);
    }
  },

  async 'fine-tune: three lines of labels find the nuclei in the other half of a real image'(visitor) {
    const [truth] = await planesOf(read('mask.tif', 'stardist/data/images/mask2d.tif'));
    const page = await openLab(visitor);
    await chooseImage(page, read('nuclei.tif', 'stardist/data/images/img2d.tif'));
    await page.setInputFiles('#labels-file', await tiff('lines.tif', scribbles(truth)));
    await page.getByText('Loaded lines.tif').waitFor();
    await trainTo(page, 100);
    const [mask] = await planesOf(await saved(page, 'Save the mask'));
    const rightHalf = (plane) => plane.filter((_, pixel) => pixel % SIDE >= SIDE / 2);
    const score = overlap(rightHalf(mask), rightHalf(truth));
    visitor.t.diagnostic(`the intersection over union is ${score.toFixed(3)}`);
    assert.ok(score > 0.6);
  },
};
