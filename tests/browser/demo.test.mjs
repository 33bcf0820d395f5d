import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { after, before, test } from 'node:test';
import { BIAS_FILE, externalAdder } from '../api/models.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

/** Goes to an example by its card in the gallery. */
async function openDemo(t, card) {
  const server = spawn(process.execPath, ['scripts/demo.mjs'], { stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => server.kill());
  const [url] = /http\S+/.exec(await once(server.stdout, 'data'));
  const { page } = await visit(t);
  await page.goto(url);
  await page.getByRole('link', { name: card }).click();
  await page.getByRole('heading', { level: 1, name: card }).waitFor();
  await page.waitForLoadState();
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
  const page = await openDemo(t, 'Draw a digit');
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
  const page = await openDemo(t, 'Drop a model');
  const outputs = (text) => page.locator('#outputs').getByText(text, { exact: true }).first().waitFor();

  await drop(page, { 'page.onnx': Buffer.from('<!DOCTYPE html><html></html>') });
  assert.match(await page.textContent('#file-status.error'), /page\.onnx.*HTML/);

  await drop(page, { 'bias.bin': BIAS_FILE, 'adder.onnx': externalAdder('bias.bin') });
  await outputs('1, 3');

  await page.setInputFiles('#files', 'examples/demo/mnist.onnx');
  await outputs('1, 10');
  await page.getByLabel('Shape of image').fill('4, 1, 28, 28');
  await page.getByText('Run again').click();
  await outputs('4, 10');
  await page.getByText('Done.').waitFor();
  assert.match(await page.textContent('#backends tr'), /^wasm[\d.]+ ms[\d.]+ ms/);
  assert.equal(await page.locator('#backends tr').count(), 4);
  await page.getByLabel('Chart wasm').click();
  assert.ok((await page.locator('#chart span').allTextContents()).includes('Conv + Relu'));
  assert.deepEqual(page.problems, []);
});

test('the demo takes a file as soon as it has loaded, however slowly its libraries came', async (t) => {
  const page = await openDemo(t, 'Drop a model');
  await page.route('**/node_modules/**', (route) => setTimeout(() => route.continue(), 500));
  await page.reload();
  await drop(page, { 'notes.onnx': Buffer.from('<html></html>') });
  assert.match(await page.textContent('#file-status'), /Loading|notes\.onnx/);
  await page.locator('#file-status.error').waitFor();
});

test("the gallery's compiled site reads its sample", async (t) => {
  const page = await openDemo(t, 'A compiled site');
  assert.equal(await page.textContent('#guesses span'), 'seven');
  assert.deepEqual(page.problems, []);
});

test("the demo's server tells a browser that a file has not changed", async (t) => {
  const page = await openDemo(t, 'Draw a digit');
  const url = new URL('mnist.onnx', page.url());
  const headers = { 'If-None-Match': (await fetch(url, { method: 'HEAD' })).headers.get('ETag') };
  assert.equal((await fetch(url, { headers })).status, 304);
});
