// The camera page, as a visitor uses it.
import assert from 'node:assert/strict';
import { CLASS_PALETTE } from 'dunlin/media';
import { adder } from '../api/models.mjs';
import { identity } from '../site/models.mjs';
import { eventually } from '../support/expect.mjs';
import { coloursAcross, fakeCamera, recordCamera } from './fake-camera.mjs';
import { expectError, expectNoError, file, press } from './visitor.mjs';

async function open({ device, visit }) {
  const page = await visit('/examples/camera/');
  await page.getByText('A few fixed filters').waitFor();
  await page.selectOption('#provider', device.backend);
  await page.locator(`#backend:text-is("${device.backend}")`).waitFor();
  await page.selectOption('#width', '256');
  await page.locator('#opacity').fill('1');
  await page.evaluate(fakeCamera);
  return page;
}

const expectClasses = (page, labels) =>
  eventually(
    async () =>
      assert.deepEqual(
        await page.evaluate(coloursAcross, '#overlay'),
        labels.map((label) => (label ? [...CLASS_PALETTE[label], 255] : [0, 0, 0, 0])),
      ),
    120_000,
  );

const expectRate = (page) => page.locator('#rate', { hasText: /[1-9]/ }).waitFor();

export const CAMERA = {
  async 'the camera page draws its model over the camera, until it is stopped'(context) {
    const page = await open(context);
    await page.selectOption('#output', 'colours');
    await page.evaluate(fakeCamera, 'NotFoundError');
    await press(page, 'Use the camera');
    await expectError(page, /there is no camera/, '#camera');
    await page.evaluate(fakeCamera);
    await press(page, 'Use the camera');
    await Promise.all([expectRate(page), expectNoError(page)]);
    await expectClasses(page, [7, 3, 6]);
    await press(page, 'Stop');
    assert.deepEqual([await page.evaluate('cameraStream.active'), await page.textContent('#rate')], [false, '–']);
  },

  async "the camera page runs a visitor's model on a video file, and explains bad ones"(context) {
    const page = await open(context);
    const clip = await page.evaluate(recordCamera);
    await page.setInputFiles('#video-file', file('notes.mp4', 'no video'));
    await expectError(page, /not a video/, '#video-file');
    await page.setInputFiles('#video-file', file('clip.webm', clip));
    await expectRate(page);
    await page.setInputFiles('#model-file', file('adder.onnx', adder()));
    await expectError(page, /only input is a picture/, '#model-file');
    assert.match(await page.textContent('#model-name'), /built in/);
    await page.setInputFiles('#model-file', file('own.onnx', identity('uint8', [1, 24, 32, 3])));
    await page.getByText('own.onnx').waitFor();
    await page.selectOption('#as', 'depth');
    await expectError(page, /one channel, not 3/, '#as');
    await page.selectOption('#as', 'classes');
    await expectClasses(page, [0, 1, 2]);
    await expectNoError(page);
  },
};
