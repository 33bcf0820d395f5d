// The fine-tuning example, used as a visitor would.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });
const PAGE = '/examples/finetune/index.html';

async function open(t, query) {
  const { page } = await visit(t, {}, PAGE + query);
  page.setDefaultTimeout(300_000);
  return page;
}

const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const alphaAt = (page, id, x, y) =>
  page
    .locator(id)
    .evaluate(
      (canvas, [x, y]) => canvas.getContext('2d').getImageData(x * canvas.width, y * canvas.height, 1, 1).data[3],
      [x, y],
    );
const prediction = (page) => page.locator('#prediction').evaluate((canvas) => canvas.toDataURL());

test('a visitor paints, trains, downloads the model and opens it again', async (t) => {
  const page = await open(t, '?backend=wasm');
  await page.getByText('unet.onnx is ready').waitFor();
  const untrained = await prediction(page);
  await press(page, 'Clear the labels');
  await press(page, 'Train');
  await page.getByText('Paint some labels first').waitFor();

  const box = await page.locator('#labels').boundingBox();
  for (const [name, x] of [
    ['Class 1', 0.2],
    ['Class 2', 0.95],
  ]) {
    await page.getByLabel(name).check();
    await page.mouse.move(box.x + x * box.width, box.y + 0.1 * box.height);
    await page.mouse.down();
    await page.mouse.move(box.x + x * box.width, box.y + 0.35 * box.height);
    await page.mouse.up();
  }
  assert.deepEqual([await alphaAt(page, '#labels', 0.2, 0.2), await alphaAt(page, '#labels', 0.5, 0.2)], [255, 0]);

  await press(page, 'Train');
  await page.waitForFunction(() => document.getElementById('loss').textContent < 0.4);
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Download')]);
  const trained = await prediction(page);
  assert.notEqual(trained, untrained);

  await press(page, 'Start again');
  await page.getByText('unet.onnx is ready').waitFor();
  assert.equal(await prediction(page), untrained);
  const choose = (name, buffer) =>
    page.locator('#model-file').setInputFiles({ name, mimeType: 'application/octet-stream', buffer });
  await choose(download.suggestedFilename(), readFileSync(await download.path()));
  await page.getByText('unet-tuned.onnx is ready').waitFor();
  assert.equal(await prediction(page), trained);

  await choose('mnist.onnx', readFileSync('examples/demo/mnist.onnx'));
  await page.getByText('and the model has [1,10]').waitFor();
  assert.deepEqual(page.problems, []);
});

test('the address can name a model and start the benchmark', async (t) => {
  const page = await open(t, '?backend=wasm&model=/tests/training/unet.onnx&sizes=100,108');
  await page.getByText('Done, on wasm').waitFor();
  const [fitting, other] = JSON.parse(await page.locator('#json').textContent()).results;
  assert.ok(fitting.leastMs > 0 && fitting.leastMs <= fitting.medianMs && fitting.peakBytes > 0);
  assert.ok(fitting.largestDifference < 1e-4);
  assert.deepEqual([fitting.size, fitting.logits, fitting.differingSigns], [100, 3 * 12 * 12, 0]);
  assert.deepEqual(other, { size: 108, error: 'the model takes only [1,1,1,100,100]' });
  assert.deepEqual(page.problems, []);
});
