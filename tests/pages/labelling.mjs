// The checks of examples/finetune that look at images and label them.
import assert from 'node:assert/strict';
import { encodePng } from '../../dist/media/media.js';
import {
  cells,
  chooseImage,
  coverOf,
  isInCell,
  isReady,
  labelCells,
  layerOf,
  onScreen,
  openLab,
  paint,
  pixelAt,
  planesOf,
  raster,
  saved,
  tiff,
  touch,
} from './lab.mjs';
import { expectError, expectNoError, file, press } from './visitor.mjs';

/** The picture is drawn by the worker, so it comes a moment after its cause. */
const expectColour = (page, [x, y], colour) =>
  page.waitForFunction(
    ([x, y, colour]) => {
      const { data } = document.getElementById('image').getContext('2d').getImageData(x, y, 1, 1);
      return data[3] === 255 && colour.every((level, channel) => Math.abs(data[channel] - level) < 30);
    },
    [x, y, colour],
  );

const [BLACK, GREY, WHITE] = [0, 128, 255].map((level) => [level, level, level]);
const zoomOf = async (page) => Number.parseInt(await page.textContent('#fit'), 10);
const hasLabels = async (page) => (await coverOf(page, 'labels')).includes(1);

export const LABELLING = {
  async 'fine-tune: a TIFF and a PNG with 12 bits of 16 fill the range, and contrast is set at full depth'(visitor) {
    const page = await openLab(visitor);
    for (const image of [await tiff('a.TIF', cells(64, 40)), file('b.png', await encodePng(cells(40, 64)))]) {
      await chooseImage(page, image);
      assert.match(await page.textContent('#facts'), /1 channel of 16 bits/);
      await expectColour(page, [16, 16], WHITE);
      await expectColour(page, [1, 1], BLACK);
    }
    // At 8 bits these two neighbouring levels would be one.
    const steps = { width: 3, height: 1, channels: [Uint16Array.of(0, 1025, 4095)], maxValue: 65535 };
    await chooseImage(page, file('steps.png', await encodePng(steps)));
    await page.getByLabel('Black level of Channel 1, slider').fill('1024');
    await page.getByLabel('White level of Channel 1', { exact: true }).fill('1026');
    await page.keyboard.press('Enter');
    await expectColour(page, [1, 0], GREY);
    await press(page, 'Auto');
    await expectColour(page, [1, 0], [64, 64, 64]);
  },

  async 'fine-tune: a stack has slices and channels, and each slice its labels'(visitor) {
    const page = await openLab(visitor);
    const band = (start) => raster(60, 40, (x) => (x >= start && x < start + 10 ? 3000 : 400)).channels[0];
    const slices = [0, 10, 20].map((start) => ({ ...cells(60, 40), channels: [band(start), band(start + 30)] }));
    await chooseImage(page, await tiff('stack.tif', slices));
    assert.equal(await page.textContent('#facts'), '60 × 40, 2 channels of 16 bits, 3 slices');
    await expectColour(page, [15, 5], [255, 0, 255]);
    await expectColour(page, [45, 5], [0, 255, 0]);
    await page.getByLabel('Channel 1', { exact: true }).click();
    await expectColour(page, [45, 5], WHITE);
    await paint(page, 'Class 1', [45, 20]);

    await page.fill('#slice', '3');
    await expectColour(page, [55, 5], WHITE);
    assert.ok(!(await hasLabels(page)));
    await paint(page, 'Class 2', [55, 20]);
    const labels = await planesOf(await saved(page, 'Save labels'));
    assert.deepEqual(
      labels.map((plane) => Math.max(...plane)),
      [0, 2, 3],
    );
    assert.equal((await planesOf(await saved(page, 'Save the mask'))).length, 3);
    for (const _ of labels.slice(1)) await press(page, 'Undo');
    assert.equal(await page.textContent('#slice-number'), '2 / 3');
  },

  async 'fine-tune: all of a large image is shown and predicted at its own resolution'(visitor) {
    const [width, height] = visitor.device.isSlow ? [300, 200] : [3000, 2000];
    const page = await openLab(visitor);
    await chooseImage(page, await tiff('large.tif', cells(width, height)));
    const [stage, sheet] = await Promise.all(['#stage', '#sheet'].map((id) => page.locator(id).boundingBox()));
    assert.ok(sheet.width <= stage.width + 1 && sheet.height <= stage.height + 1);
    assert.ok(Math.abs(sheet.width / sheet.height - 1.5) < 0.01);
    const [x, y] = [width, height].map((size) => size - (size % 32) - 16);
    await expectColour(page, [x, y], WHITE);
    await paint(page, 'Class 1', [x, y]);
    assert.equal((await pixelAt(page, 'labels', x, y))[3], 255);
    assert.equal(await page.locator('#classes output').first().textContent(), '100.0%');
  },

  async 'fine-tune: a model that sees grey is shown grey'(visitor) {
    const page = await openLab(visitor);
    const [red, green, blue] = await pixelAt(page, 'image', 60, 90);
    assert.ok(red - blue > 30);
    await page.setInputFiles('#model-file', 'tests/training/unet.onnx');
    await page.getByLabel('Grey', { exact: true }).waitFor();
    await isReady(page);
    const grey = Math.round(0.299 * red + 0.587 * green + 0.114 * blue);
    assert.deepEqual(await pixelAt(page, 'image', 60, 90), [grey, grey, grey, 255]);
  },

  async 'fine-tune: a pinch or the wheel zooms, a right-click does nothing, and Ctrl+Z undoes'(visitor) {
    const page = await openLab(visitor);
    await chooseImage(page, await tiff('cells.tif', cells(200, 200)));
    const [[middle], fitted] = [await onScreen(page, [[100, 100]]), await zoomOf(page)];
    await page.mouse.click(middle.x, middle.y, { button: 'right' });
    const fingers = (gap) => [-gap, gap].map((offset) => ({ x: middle.x + offset, y: middle.y }));
    if (visitor.device.screen.hasTouch)
      await touch(page, [fingers(30).slice(0, 1), fingers(30), fingers(45), fingers(60)]);
    else await page.mouse.wheel(0, -300);
    await page.waitForFunction(
      (zoom) => Math.abs(Number.parseInt(document.getElementById('fit').textContent, 10) - zoom) <= 2,
      2 * fitted,
    );
    assert.ok(!(await hasLabels(page)));

    await paint(page, 'Move', [100, 100, 110, 100, 120, 100]);
    const [moved] = await onScreen(page, [[100, 100]]);
    assert.ok(Math.abs(moved.x - middle.x - (20 * 2 * fitted) / 100) < 4);
    await paint(page, 'Class 1', [90, 100]);
    assert.equal((await pixelAt(page, 'labels', 90, 100))[3], 255);
    await page.keyboard.press('Control+z');
    assert.ok(!(await hasLabels(page)));
    await page.keyboard.press('Control+Shift+z');
    assert.ok(await hasLabels(page));
  },

  async 'fine-tune: labels and masks save and load'(visitor) {
    const page = await openLab(visitor);
    await chooseImage(page, await tiff('cells.tif', cells(70, 64)));
    await labelCells(page);
    const [labels, painted] = [await saved(page, 'Save labels'), await layerOf(page, 'labels')];
    await press(page, 'Clear labels');
    assert.ok(!(await hasLabels(page)));
    await page.setInputFiles('#labels-file', labels);
    await page.getByText('Loaded cells-labels.tif').waitFor();
    assert.equal(await layerOf(page, 'labels'), painted);

    const binary = new Uint8Array(70 * 64).map((_, i) => 255 * isInCell(i % 70, Math.floor(i / 70)));
    const mask = file('fiji.png', await encodePng({ width: 70, height: 64, channels: [binary], maxValue: 255 }));
    await page.setInputFiles('#labels-file', mask);
    await expectError(page, /value 255.*load it as one/, '#labels-file');
    await page.setInputFiles('#mask-file', await tiff('small.tif', cells(10, 20)));
    await expectError(page, /it is 10 × 20, and the image is 70 × 64/, '#mask-file');
    await page.setInputFiles('#mask-file', mask);
    await page.getByText('Loaded fiji.png, with all its objects as Class 1').waitFor();
    await expectNoError(page);
    assert.deepEqual(await planesOf(await saved(page, 'Save labels')), [binary.map((value) => (value ? 2 : 1))]);
    await press(page, 'Undo');
    assert.equal(await layerOf(page, 'labels'), painted);
  },

  async 'fine-tune: a second tab says that its work is not kept'(visitor) {
    const page = await openLab(visitor);
    const [second] = await Promise.all([page.waitForEvent('popup'), page.evaluate(() => void open(location.href))]);
    await expectError(second, /not being kept, since this page is open in another tab/, '#new-project');
    await expectNoError(page);
    await second.close();
  },
};
