// The pages that `dunlin compile` writes, as a visitor uses them.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLASS_PALETTE, encodePng, encodeTiff, openImage } from 'dunlin/media';
import { brightness, identity, withSegmentation } from '../site/models.mjs';
import { commandIn, MNIST } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { coloursAcross, fakeCamera } from './fake-camera.mjs';
import { expectError, expectNoError, file, press } from './visitor.mjs';

const [WIDTH, HEIGHT] = [301, 203];
const STATED = {
  channels: [0],
  window: [200, 3001],
  maxValue: 65535,
  multiple: 2,
  threshold: 0,
  classes: ['ground', '<b>cell</b>'],
};
const MIDDLE = 1600;

/** Blobs, with 12 bits in 16. */
function cells(slice = 0) {
  const level = (x, y) =>
    250 + 3800 * Math.max(0, Math.sin(x / 17 + slice + Math.cos(y / 31)) * Math.sin(y / 13 + Math.sin(x / 43))) ** 2;
  const plane = Uint16Array.from({ length: WIDTH * HEIGHT }, (_, i) => level(i % WIDTH, Math.floor(i / WIDTH)));
  return { width: WIDTH, height: HEIGHT, maxValue: 65535, channels: [plane] };
}

const maskOf = ({ channels }) => Uint8Array.from(channels[0], (sample) => sample > MIDDLE);

function openSite({ t, device, visit }, files, ...args) {
  const folder = folderWith(t, files);
  commandIn(folder).text(...args, '--out', 'site');
  return visit(`/?backend=${device.backend}`, {
    mounts: { '/': join(folder, 'site') },
    routes: { '/': readFileSync(join(folder, 'site/index.html')) },
    isolated: false,
  });
}

const openSegmenter = (context) =>
  openSite(context, { 'Cells.onnx': withSegmentation(brightness(), STATED) }, 'compile Cells.onnx --task segment');

async function finished(page) {
  await page.locator('#status.error, #status:text-is("Done.")').waitFor();
  assert.equal(await page.textContent('#status'), 'Done.');
}

async function choose(page, name, bytes) {
  await page.locator('#status').evaluate((line) => line.replaceChildren());
  await page.setInputFiles('#file', file(name, bytes));
}

async function saved(page, button) {
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, button)]);
  return [download.suggestedFilename(), await openImage(readFileSync(await download.path()))];
}

async function savedLabels(page) {
  const [name, image] = await saved(page, 'Save the mask');
  return { name, ...(await image.read()) };
}

const pixelsOf = (page, id) =>
  page
    .locator(id)
    .evaluate((canvas) => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]);

const seven = (ground, ink) =>
  `<svg xmlns="http://www.w3.org/2000/svg" width="280" height="280"><path d="M0 0h280v280H0z" fill="${ground}"/><path d="M75 80q60 5 125-5-50 70-70 165" fill="none" stroke="${ink}" stroke-width="24" stroke-linecap="round"/></svg>`;

export const SITES = {
  async "a segmenter overlays and saves a 16-bit picture's mask"(context) {
    const page = await openSegmenter(context);
    await choose(page, 'notes.tif', 'not a picture');
    await expectError(page, /cannot open notes\.tif/, '#file');
    for (const [name, bytes] of [
      ['well.png', await encodePng(cells())],
      ['well.tif', await encodeTiff(cells())],
    ]) {
      await choose(page, name, bytes);
      await finished(page);
      const labels = await savedLabels(page);
      assert.deepEqual([labels.name, labels.width, labels.indices], ['well-mask.png', WIDTH, maskOf(cells())]);
    }
    await expectNoError(page);
    assert.deepEqual(
      await pixelsOf(page, '#mask'),
      [...maskOf(cells())].flatMap((label) => (label ? [...CLASS_PALETTE[1], 255] : [0, 0, 0, 0])),
    );
    assert.ok(
      (await pixelsOf(page, '#picture')).some((level, i) => i % 4 === 0 && level === 255),
      'the window is applied',
    );
    const share = (100 * maskOf(cells()).filter(Boolean).length) / (WIDTH * HEIGHT);
    assert.equal(await page.textContent('#legend'), `<b>cell</b>${share.toFixed(1)}%`);
    assert.match(await page.textContent('#backend'), new RegExp(context.device.backend));
  },

  async 'a segmenter finds the same mask in tiles'(context) {
    const files = { 'm.onnx': withSegmentation(brightness(), STATED) };
    const page = await openSite(context, files, 'compile m.onnx --memory 40kB');
    await page.locator('#status').evaluate((line) => {
      globalThis.said = [];
      new MutationObserver(() => said.push(line.textContent)).observe(line, { childList: true });
    });
    await choose(page, 'well.tif', await encodeTiff(cells()));
    await finished(page);
    assert.match(String(await page.evaluate('said')), /\d+ of \d+ tiles/);
    assert.deepEqual((await savedLabels(page)).indices, maskOf(cells()));
  },

  async 'a segmenter goes through the slices of a stack'(context) {
    const [page, slices] = [await openSegmenter(context), [0, 1, 2].map(cells)];
    await choose(page, 'stack.tif', await encodeTiff(slices));
    await finished(page);
    await page.locator('#slice').fill('2');
    await page.getByText('slice 3 of 3').waitFor();
    const { name, indices } = await savedLabels(page);
    assert.deepEqual([name, indices], ['stack-3-mask.png', maskOf(slices[2])]);
    const [, stack] = await saved(page, 'Save all');
    assert.equal(stack.slices, 3);
    for (const [i, slice] of slices.entries()) assert.deepEqual((await stack.read(i)).channels, [maskOf(slice)]);
  },

  async 'a segmenter follows the camera, and saves the mask of a frame'(context) {
    const files = { 'm.onnx': identity('float32', [1, 3, 48, 64]), 'colours.csv': 'id;name\n1;green\n0;red\n2;blue' };
    const page = await openSite(context, files, 'compile m.onnx --task segment --labels colours.csv');
    await page.evaluate(fakeCamera, 'NotAllowedError');
    await press(page, 'Use the camera');
    await expectError(page, /not allowed to use the camera/, '#camera');
    await page.evaluate(fakeCamera);
    await press(page, 'Use the camera');
    await page.getByText('The camera is on.').waitFor();
    assert.deepEqual(await page.evaluate(coloursAcross, '#live-mask'), [
      [0, 0, 0, 0],
      [...CLASS_PALETTE[1], 255],
      [...CLASS_PALETTE[2], 255],
    ]);
    await press(page, 'Take the picture');
    await finished(page);
    const { width, indices } = await savedLabels(page);
    assert.deepEqual([width, indices[50], indices[160], indices[270]], [320, 0, 1, 2]);
    assert.equal(await page.evaluate('cameraStream.active'), false);
  },

  async 'the digit site reads a seven in any ink, on any ground'(context) {
    const [, flags] = /mnist\.onnx .*\\\n\s*(.*) --sample/.exec(readFileSync('Makefile', 'utf8'));
    const page = await openSite(
      context,
      { 'examples/demo/labels.txt': readFileSync('examples/demo/labels.txt') },
      `compile ${flags}`,
      MNIST,
    );
    const give = async (ground, ink) => {
      await page.locator('#status').evaluate((line) => line.replaceChildren());
      await page.setInputFiles('#file', { ...file('7.svg', seven(ground, ink)), mimeType: 'image/svg+xml' });
    };
    await page.getByText('Choose a picture.').waitFor();
    for (const [ground, ink] of [
      ['#000', '#fff'],
      ['none', '#000'],
      ['none', '#fff'],
      ['#b9b4a8', '#346'],
      ['#fff', '#111'],
    ]) {
      await give(ground, ink);
      await finished(page);
      assert.equal(await page.locator('#guesses span').first().textContent(), 'seven', `${ink} on ${ground}`);
    }
    await give('#fff', '#fff');
    await expectError(page, /blank/, '#file');
    assert.equal(await page.locator('#guesses li').count(), 0);
    await give('#fff', '#111');
    await finished(page);
  },
};
