// The checks of examples/drop.
import assert from 'node:assert/strict';
import { adder, BIAS_FILE, externalAdder } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';
import { expectError, expectNoError, file, press } from './visitor.mjs';

const PAGE = '/examples/drop/';
const done = (page) => page.locator('#status').getByText('Done.').waitFor();
const outputShape = (page) => page.textContent('#outputs td:last-child');
const timedRows = (page) =>
  page.locator('#backends tr', { hasText: ' ms' }).locator('td:first-child').allTextContents();

async function withDigits(visit) {
  const page = await visit(PAGE);
  await press(page, 'Use the built-in digit reader');
  await done(page);
  return page;
}

/** One product of two square matrices, which takes minutes at the largest size that the page allows. */
const squarer = model({
  inputs: { x: ['float32', ['batch', 'batch']] },
  outputs: { y: ['float32'] },
  nodes: Array.from({ length: 20 }, (_, i) => node('MatMul', [i ? `p${i}` : 'x', 'x'], [i < 19 ? `p${i + 1}` : 'y'])),
});

export const DROP = {
  async 'drop: every row of the table is for one shape'({ visit, device }) {
    const page = await withDigits(visit);
    const asked = device.backend === 'webgpu' ? 'webgpu' : 'webgl';
    await page.getByLabel('Shape of image').fill('2x1x28x28');
    const old = await page.locator('#backends tr').first().elementHandle();
    const button = page.getByLabel(`Time ${asked}`);
    await ((await button.count()) ? button.click() : press(page, 'Run again'));
    await page.getByText('With image [2, 1, 28, 28]').waitFor();
    await done(page);
    assert.equal(await old.evaluate((row) => row.isConnected), false);
    assert.deepEqual((await timedRows(page)).filter((name) => name.startsWith(asked)).length, 1);
    assert.equal(await outputShape(page), '2, 10');
  },

  async "drop: a shape that is too large, negative or not the model's is refused"({ visit }) {
    const page = await withDigits(visit);
    const refusals = {
      '9600x16000': /153,600,000 elements.*at most 16,777,216/,
      '-96, 1, 28, 28': /whole numbers.*"-96"/,
      '1.5, 1, 28, 28': /whole numbers.*"1\.5"/,
      '1, 1, 28, 29': /only as \[batch, 1, 28, 28\]/,
    };
    for (const [shape, message] of Object.entries(refusals)) {
      await page.getByLabel('Shape of image').fill(shape);
      await press(page, 'Run again');
      await expectError(page, message, '#inputs input');
      assert.ok(await page.isHidden('#results'));
    }
    await page.getByLabel('Shape of image').fill('[3 1 28 28]');
    await press(page, 'Run again');
    await page.getByText('With image [3, 1, 28, 28]').waitFor();
    await done(page);
    await expectNoError(page);
  },

  async 'drop: a long run leaves the page alive, and stops'({ visit }) {
    const page = await visit(PAGE);
    await page.setInputFiles('#files', file('squarer.onnx', squarer));
    await done(page);
    await page.getByLabel('Shape of x').fill('4096, 4096');
    await press(page, 'Run again');
    await page.getByText('Running on wasm').waitFor();
    await press(page, 'Stop');
    await page.getByText('Stopped.').waitFor();
    assert.deepEqual(await timedRows(page), []);
  },

  async 'drop: no file is ignored, and a bad one is explained until a good one comes'({ visit }) {
    const page = await withDigits(visit);
    const external = file('adder.ONNX', externalAdder('bias.bin'));
    const refusals = [
      [[file('a.onnx', adder()), file('b.onnx', adder())], /one model at a time.*a\.onnx, b\.onnx/],
      [[file('a.txt', 'a'), file('b.txt', 'b')], /None of these/],
      [[file('page.onnx', '<!DOCTYPE html><html></html>')], /page\.onnx.*HTML/],
      [[external], /"bias\.bin", which was not chosen with it$/],
    ];
    for (const [files, message] of refusals) {
      await page.setInputFiles('#files', files);
      await expectError(page, message, '#files');
      assert.ok((await page.isHidden('#results')) && (await page.isHidden('#model')));
    }
    await page.setInputFiles('#files', [file('bias.bin', BIAS_FILE), file('notes.txt', 'a'), external]);
    await page.getByText('With x [1, 3]').waitFor();
    await done(page);
    assert.equal(await page.textContent('#file-status'), 'The model does not use notes.txt.');
    await expectNoError(page);
  },
};
