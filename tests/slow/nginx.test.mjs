// A compiled site on a real nginx, with the types that it comes with.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { commandIn, MNIST } from '../support/command.mjs';
import { eventually } from '../support/expect.mjs';
import { folderWith } from '../support/folder.mjs';

/** Debian keeps it out of a user's PATH. */
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };

/** Serves the folder. Its own files go in another, which is removed after it has stopped. */
async function startNginx(t, folder) {
  const [, stockSettings] = /--conf-path=(\S+)/.exec(spawnSync('nginx', ['-V'], { env, encoding: 'utf8' }).stderr);
  const { url, close } = await serve();
  await close();
  const scratch = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path scratch;`);
  const settings = `daemon off; master_process off; pid nginx.pid; events {}
    http {
      include ${dirname(stockSettings)}/mime.types;
      default_type application/octet-stream;
      access_log off;
      ${scratch.join(' ')}
      server { listen ${new URL(url).host}; root "${folder}"; }
    }`;
  t.after(() => nginx.kill() && once(nginx, 'exit'));
  const own = folderWith(t, { 'nginx.conf': settings });
  const nginx = spawn('nginx', ['-p', own, '-c', 'nginx.conf', '-e', 'stderr'], { env, stdio: 'inherit' });
  await once(nginx, 'spawn');
  await eventually(() => fetch(`${url}/site/`));
  return url;
}

test("a site's page, its worker and its model.js all work on nginx as it comes", async (t) => {
  const folder = folderWith(t, {});
  commandIn(folder).text('compile --out site', MNIST);
  const url = await startNginx(t, folder);
  const browser = await launchChromium();
  t.after(() => browser.close());
  const page = await openPage(browser, `${url}/site/`);
  assert.deepEqual(page.problems, []);
  await page.getByText('It now works offline').waitFor({ timeout: 120_000 });
  assert.equal(await page.textContent('#status'), 'Done.');
  const backend = await page.evaluate(async () => (await (await import('/site/model.js')).load()).backend);
  assert.deepEqual([backend, ...page.problems], ['wasm']);
});
