import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { after, before, test } from 'node:test';
import { BIAS_FILE, externalAdder } from '../api/models.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

async function openDemo(t) {
  const server = spawn(process.execPath, ['scripts/demo.mjs'], { stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => server.kill());
  const [url] = /http\S+/.exec(await once(server.stdout, 'data'));
  const { page } = await visit(t);
  await page.goto(url);
  await page.getByText('Draw on the pad').waitFor();
  return page;
}

/** Strokes through points given as fractions of the pad. */
async function draw(page, points) {
  const pad = await page.locator('#pad').boundingBox();
  for (const [index, [x, y]] of points.entries()) {
    await page.mouse.move(pad.x + x * pad.width, pad.y + y * pad.height, { steps: 4 });
    if (index === 0) await page.mouse.down();
  }
  await page.mouse.up();
}

function drop(page, files) {
  const entries = Object.entries(files).map(([name, bytes]) => [name, [...bytes]]);
  return page.evaluate((entries) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of entries) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
    document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true, cancelable: true }));
  }, entries);
}

test('the demo reads its samples and a drawn digit', async (t) => {
  const page = await openDemo(t);
  for (let digit = 0; digit < 10; digit++) {
    await page.getByLabel(`Sample ${digit}`).click();
    assert.equal(await page.textContent('#answer'), String(digit));
  }
  await page.getByText('Clear').click();
  assert.equal(await page.textContent('#answer'), '–');
  await draw(page, [
    [0.2, 0.2],
    [0.6, 0.2],
    [0.35, 0.8],
  ]);
  assert.equal(await page.textContent('#answer'), '7');
  assert.deepEqual(page.problems, []);
});

test('the demo explains a bad file, then times dropped and chosen models', async (t) => {
  const page = await openDemo(t);
  const outputs = (text) => page.locator('#outputs').getByText(text, { exact: true }).first().waitFor();

  await drop(page, { 'page.onnx': Buffer.from('<!DOCTYPE html><html></html>') });
  assert.match(await page.textContent('#drop-status.error'), /page\.onnx.*HTML/);

  await drop(page, { 'bias.bin': BIAS_FILE, 'adder.onnx': externalAdder('bias.bin') });
  await outputs('1, 3');

  await page.setInputFiles('#files', 'examples/demo/mnist.onnx');
  await outputs('1, 10');
  await page.getByLabel('Shape of image').fill('4, 1, 28, 28');
  await page.getByText('Run again').click();
  await outputs('4, 10');
  assert.match(await page.textContent('#median-time'), /^[\d.]+ ms$/);
  assert.deepEqual(page.problems, []);
});
