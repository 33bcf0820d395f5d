// The checks of examples/finetune that train.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { MNIST } from '../support/command.mjs';
import { bytesOf, model, node } from '../support/onnx.mjs';
import {
  cells,
  chooseImage,
  coverOf,
  isInCell,
  isReady,
  labelCells,
  layerOf,
  openLab,
  overlap,
  paint,
  pause,
  pixelAt,
  planesOf,
  raster,
  saved,
  stepsOf,
  tiff,
  trainTo,
} from './lab.mjs';
import { expectError, expectNoError, file, press } from './visitor.mjs';

/** Neither is a multiple of the U-Net's stride. */
const [WIDTH, HEIGHT] = [99, 70];
const TRUTH = Array.from({ length: WIDTH * HEIGHT }, (_, i) => isInCell(i % WIDTH, Math.floor(i / WIDTH)));
const STEPS = 20;
const TOO_SLOW = 'it trains a U-Net, which needs a real GPU';

async function withCells(visitor, query) {
  const page = await openLab(visitor, query);
  await chooseImage(page, await tiff('cells.tif', cells(WIDTH, HEIGHT)));
  await labelCells(page);
  return page;
}

async function chooseModel(page, ...files) {
  await page.setInputFiles('#model-file', files);
  await page.getByText(`${files[0].name} is ready`).waitFor();
  await isReady(page);
}

export const FINETUNE = {
  async 'fine-tune: three strokes teach it every cell, and the saved model gives the saved mask'(visitor) {
    const page = await withCells(visitor);
    await page.getByLabel('Name of class 1').fill('<b>Nuclei');
    await trainTo(page, STEPS);
    const [mask] = await planesOf(await saved(page, 'Save the mask'));
    assert.ok(overlap(mask, TRUTH) > 0.9, `the overlap is ${overlap(mask, TRUTH)}`);
    assert.deepEqual(await coverOf(page, 'mask'), Array.from(mask, Math.sign));

    const [tuned, shown] = [await saved(page, 'Save the model'), await layerOf(page, 'mask')];
    assert.equal(await page.textContent('#command'), `npx dunlin compile ${tuned.name} --task segment --out site`);
    await page.getByLabel('Name of class 1').fill('Other');
    await chooseModel(page, tuned);
    assert.equal(await layerOf(page, 'mask'), shown);
    assert.equal(await page.getByRole('radio', { name: '<b>Nuclei' }).count(), 1);
    assert.deepEqual((await saved(page, 'Save the model')).buffer, tuned.buffer);
  },

  async 'fine-tune: what an erased stroke taught is unlearnt'(visitor) {
    const page = await openLab(visitor);
    const isSmudge = (x, y) => x > 64 && y < 32;
    await chooseImage(
      page,
      await tiff(
        'cells.tif',
        raster(WIDTH, HEIGHT, (x, y) => (isSmudge(x, y) ? 1500 : isInCell(x, y) ? 3000 : 400)),
      ),
    );
    await labelCells(page);
    await trainTo(page, 5);
    const before = await stepsOf(page);
    const mistakes = async () =>
      (await planesOf(await saved(page, 'Save the mask')))[0].filter((value) => value === 2).length;
    await paint(page, 'Class 2', [72, 10, 92, 20]);
    await trainTo(page, before + STEPS);
    assert.ok((await mistakes()) > 300);

    await page.fill('#brush-size', '40');
    await paint(page, 'Eraser', [72, 10, 92, 20]);
    await press(page, 'Train');
    await page.getByText(`Went back to step ${before},`).waitFor();
    await pause(page);
    assert.equal(await mistakes(), 0);
  },

  async 'fine-tune: nothing is lost without a question, nor by a new image or a reload'(visitor) {
    const page = await withCells(visitor);
    await page.getByLabel('White level of Channel 1', { exact: true }).fill('2500');
    await page.keyboard.press('Enter');
    await trainTo(page, STEPS);
    const state = () =>
      Promise.all([stepsOf(page), ...['image', 'mask', 'labels'].map((layer) => layerOf(page, layer))]);
    const worked = await state();

    await chooseImage(page, await tiff('second.tif', cells(40, 50)));
    assert.deepEqual(await page.locator('#images option').allTextContents(), ['cells.tif', 'second.tif']);
    assert.ok((await pixelAt(page, 'mask', 16, 16))[3] > 0);
    await page.selectOption('#images', 'cells.tif');
    page.answer = false;
    for (const button of ['Start again', 'Clear labels', 'Remove', 'New project']) await press(page, button);
    await isReady(page);
    assert.equal(page.questions.length, 4);
    assert.deepEqual(await state(), worked);

    page.answer = true;
    await page.reload();
    await page.getByText('Your work is back').waitFor();
    await isReady(page);
    assert.deepEqual(await state(), worked);

    await press(page, 'Start again');
    await page.getByText('unet.onnx is ready').waitFor();
    assert.deepEqual([await stepsOf(page), await layerOf(page, 'labels')], [0, worked[3]]);
    await Promise.all([page.waitForEvent('load'), press(page, 'New project')]);
    await isReady(page);
    assert.deepEqual(await page.locator('#images option').allTextContents(), ['glands.jpg']);
  },

  async 'fine-tune: a model of one size, with a depth and a margin, trains and predicts in place'(visitor) {
    if (visitor.device.isSlow) return visitor.t.skip(TOO_SLOW);
    const page = await withCells(visitor, '&model=/tests/training/unet.onnx');
    assert.match(await page.textContent('#publishing'), /cannot be published.*five axes/);
    await page.getByText('Settings').click();
    await page.selectOption('#activation', 'sigmoid');
    await page.getByRole('radio', { name: 'Class 3' }).waitFor();
    await page.fill('#rate', '0.01');
    await trainTo(page, 2 * STEPS);
    const [mask] = await planesOf(await saved(page, 'Save the mask'));
    assert.ok(overlap(mask, TRUTH) > 0.6, `the overlap is ${overlap(mask, TRUTH)}`);
  },

  async 'fine-tune: a model of one logit, with external data, is saved as one file'(visitor) {
    const brightness = model({
      inputs: { x: ['float32', [1, 1, 'height', 'width']] },
      outputs: { y: ['float32', [1, 1, 'height', 'width']] },
      weights: { w: { type: 'float32', dims: [1, 1, 1, 1], external: { location: 'w.data', offset: 0, length: 4 } } },
      nodes: [node('Conv', ['x', 'w'], ['y'])],
    });
    const page = await withCells(visitor);
    await page.setInputFiles('#model-file', file('bright.onnx', brightness));
    await expectError(page, /"w\.data", which was not chosen with it/, '#model-file');
    await chooseModel(page, file('bright.onnx', brightness), file('w.data', bytesOf(Float32Array.of(1))));
    await trainTo(page, 2);
    await chooseModel(page, await saved(page, 'Save the model'));
    assert.deepEqual(await coverOf(page, 'mask'), TRUTH.map(Number));
  },

  async 'fine-tune: a bad file is explained beside its control, until a good one comes'(visitor) {
    const page = await openLab(visitor);
    await page.setInputFiles('#model-file', MNIST);
    await expectError(page, /mnist\.onnx was not opened: this page needs/, '#model-file');
    await chooseModel(page, file('mine.onnx', readFileSync('examples/finetune/unet.onnx')));
    await expectNoError(page);

    const good = await tiff('cells.tif', cells(WIDTH, HEIGHT));
    for (const bad of [file('notes.tif', 'no picture'), file('cut.tif', good.buffer.subarray(0, 500))]) {
      await page.setInputFiles('#image-file', bad);
      await expectError(page, `${bad.name} was not opened`, '#image-file');
    }
    await chooseImage(page, good);
    await expectNoError(page);

    await paint(page, 'Class 1', [16, 16]);
    await press(page, 'Train');
    await expectError(page, /Paint at least two classes/, '#train');
    await paint(page, 'Background', [32, 32]);
    await expectNoError(page);
  },

  async 'fine-tune: the benchmark takes the nearest size that fits, and refuses a huge one'(visitor) {
    if (visitor.device.isSlow) return visitor.t.skip(TOO_SLOW);
    const page = await openLab(visitor, '&model=/tests/training/unet.onnx&sizes=100,111');
    await page.getByText(`Done, on ${visitor.device.backend}`).waitFor();
    const { results } = JSON.parse(await page.textContent('#json'));
    assert.deepEqual(
      results.map(({ size, logits, differingSigns }) => [size, logits, differingSigns]),
      [
        [100, 3 * 12 * 12, 0],
        [108, 3 * 20 * 20, 0],
      ],
    );
    for (const { leastMs, medianMs, peakBytes, largestDifference } of results) {
      assert.ok(leastMs > 0 && leastMs <= medianMs && peakBytes > 0 && largestDifference < 1e-4);
    }
    await page.getByText('108 (for 111)').waitFor();

    await page.fill('#sizes', '20000');
    await press(page, 'Run');
    await expectError(page, /from 1 to 2,048/, '#sizes');
    assert.ok(await page.isHidden('#results'));
    await page.fill('#sizes', '2048');
    await press(page, 'Run');
    await page.getByText('Timing size 2048').waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
  },
};
