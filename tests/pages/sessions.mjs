// The checks of examples/sessions.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { adder } from '../api/models.mjs';
import { MNIST } from '../support/command.mjs';
import { expectError, expectNoError, file, press } from './visitor.mjs';

const PAGE = '/examples/sessions/';
const running = (page, name) => page.getByRole('heading', { name: `${name} is running` }).waitFor();

const expectBusy = (page, count) =>
  page.waitForFunction((count) => {
    const lights = [...document.querySelectorAll('#lights li')];
    return lights.length === count && lights.every((light) => Number(light.textContent) > 0);
  }, count);

export const SESSIONS = {
  async 'sessions: as many are busy as the slider says, and an unsuitable model stays explained'({ visit }) {
    const page = await visit(PAGE);
    await running(page, 'Digits');
    await page.setInputFiles('#file', file('page.onnx', '<html>'));
    await expectError(page, /page\.onnx.*HTML/, '#file');
    await page.setInputFiles('#file', file('adder.onnx', adder()));
    await expectError(page, /adder\.onnx was not opened: this page needs one float32 input/, '#file');

    await page.fill('#count', '5');
    await expectBusy(page, 5);
    assert.match(await page.textContent('#status'), /^5 sessions/);
    assert.ok(Number(await page.textContent('#rate')) > 0);
    await running(page, 'Digits');
    await expectError(page, /adder\.onnx was not opened/, '#file');
  },

  async 'sessions: the model that runs is the one named'({ visit }) {
    const page = await visit(PAGE);
    const mine = file('mine.onnx', readFileSync(MNIST));
    await page.setInputFiles('#file', file('adder.onnx', adder()));
    await expectError(page, /adder\.onnx/, '#file');
    await page.setInputFiles('#file', mine);
    await running(page, 'mine.onnx');
    await expectNoError(page);
    await press(page, 'Digits (built in)');
    await running(page, 'Digits');
    // A browser has no event for a choice of the file that the input still holds.
    assert.equal(await page.inputValue('#file'), '');
    await page.setInputFiles('#file', mine);
    await running(page, 'mine.onnx');
    await expectBusy(page, 2);
  },
};
