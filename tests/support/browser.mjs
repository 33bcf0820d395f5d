// Real Chromium, on pages served from the checkout.
import { chromium } from 'playwright-core';
import { serve as serveFiles } from '../../scripts/server.mjs';
import { findChromium } from './find-chromium.mjs';

export { ROOT } from '../../scripts/server.mjs';

const OFFLINE = ['--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'];

/** Headless Chromium leaves the machine's GPU alone without these. CHROMIUM_GPU_FLAGS adds what a driver needs. */
export const REAL_GPU_ARGS = [
  '--enable-gpu',
  '--ignore-gpu-blocklist',
  ...(process.platform === 'linux'
    ? ['--enable-features=Vulkan', '--use-angle=vulkan', '--disable-vulkan-surface']
    : []),
  ...(process.env.CHROMIUM_GPU_FLAGS?.match(/\S+/g) ?? []),
];

/** A Playwright browser. `args` are added to Chromium's command line. */
export const launchChromium = (args = []) =>
  chromium.launch({ executablePath: findChromium(), args: [...OFFLINE, ...args] });

/** A Playwright context, in a browser of its own, with these unpacked extensions. */
export const launchWithExtensions = (folders) =>
  chromium.launchPersistentContext('', {
    executablePath: findChromium(),
    args: [...OFFLINE, `--load-extension=${folders}`],
    ignoreDefaultArgs: ['--disable-extensions'],
  });

/** The server of scripts/server.mjs, with an empty page at `/`. */
export const serve = (options = {}) =>
  serveFiles({
    ...options,
    routes: { '/': '<!doctype html><title>Dunlin</title><link rel="icon" href="data:,">', ...options.routes },
  });

/** A page in a context of its own. `page.problems` collects its uncaught errors and console errors. */
export async function openPage(browser, url, options = {}) {
  const page = await browser.newPage(options);
  page.problems = [];
  page.on('pageerror', (error) => page.problems.push(error.message));
  page.on('console', (message) => message.type() === 'error' && page.problems.push(message.text()));
  await page.goto(url);
  return page;
}

/** For a test file: gives `visit(t, serverOptions, path)`, whose page and server last as long as the test `t`. */
export function useChromium({ before, after }) {
  let browser;
  before(async () => {
    browser = await launchChromium();
  });
  after(() => browser?.close());
  return async function visit(t, serverOptions, path = '/') {
    const server = await serve(serverOptions);
    t.after(server.close);
    const page = await openPage(browser, server.url + path);
    t.after(() => page.close());
    return { page, server };
  };
}
