// What the checks of the example pages share: the devices, and a visitor who uses one.
import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';

export const DESKTOP = { name: 'a desktop', backend: 'wasm', screen: { viewport: { width: 1280, height: 800 } } };
export const PHONE = {
  name: 'a phone',
  backend: 'wasm',
  screen: { viewport: { width: 390, height: 740 }, deviceScaleFactor: 2, hasTouch: true, isMobile: true },
};
/** SwiftShader takes minutes to compile a U-Net's shaders, so it gets smaller work than a real GPU. */
export const WEBGPU = {
  ...DESKTOP,
  name: 'WebGPU',
  backend: 'webgpu',
  args: WEBGPU_ARGS,
  isSlow: process.env.DUNLIN_GPU !== 'real',
};

/** Where each check leaves a picture of its page. */
const SCREENSHOTS = 'build/screenshots';

export const file = (name, bytes) => ({ name, mimeType: 'application/octet-stream', buffer: Buffer.from(bytes) });
export const press = (page, name) => page.getByRole('button', { name, exact: true }).click();

/** Waits for an error, which must be on the screen together with the control that caused it. */
export async function expectError(page, pattern, control) {
  const message = page.locator('.status.error').filter({ hasText: pattern });
  await message.waitFor();
  const [box, { y }] = await Promise.all([message.boundingBox(), page.locator(control).boundingBox()]);
  const { height } = page.viewportSize();
  assert.ok(box.y >= 0 && box.y + box.height <= height, `the message is off the screen, at ${box.y}`);
  assert.ok(Math.abs(box.y - y) < height / 3, `the message is ${box.y - y} pixels from its control`);
}

export const expectNoError = (page) => page.locator('.status.error').first().waitFor({ state: 'detached' });

async function expectFits(page) {
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(overflow <= page.viewportSize().width, `the page is ${overflow} pixels wide`);
}

/**
 * Makes a test of each check, by name. A check gets `{ t, device, visit }`, where `visit(path, serverOptions)` gives a
 * page. Each page must end with no error in its console, and no wider than the screen.
 */
export function testOn(device, checks) {
  describe(`on ${device.name}`, () => {
    let browser;
    before(async () => {
      browser = await launchChromium(device.args);
      mkdirSync(SCREENSHOTS, { recursive: true });
    });
    after(() => browser?.close());
    for (const [name, check] of Object.entries(checks)) test(name, (t) => runCheck(t, browser, device, check));
  });
}

async function runCheck(t, browser, device, check) {
  const pages = [];
  async function visit(path, serverOptions) {
    const server = await serve({ validators: true, ...serverOptions });
    const opening = openPage(browser, server.url + path, device.screen);
    t.after(() => opening.then((page) => page.close()).finally(server.close));
    const page = await opening;
    page.setDefaultTimeout(180_000);
    pages.push(page);
    return page;
  }
  await check({ t, device, visit });
  const name = `${t.name} on ${device.name}`.replace(/\W+/g, '-');
  await pages[0]?.screenshot({ path: `${SCREENSHOTS}/${name}.png`, fullPage: true });
  for (const page of pages) {
    await expectFits(page);
    assert.deepEqual(page.problems, []);
  }
}
