// The whole way, as a user goes it: the installed package with no compiler, a trained classifier, and a plain host.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { launchChromium, openPage } from '../support/browser.mjs';
import { folderWith } from '../support/folder.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';
import { shell } from '../support/shell.mjs';

const CASE = resolve('.cache/cases/trained/resnet18');
const BACKENDS = ['webgpu', 'webgl', 'wasm', 'js'];
/** The GPU is software, and the machine may be busy. */
const PATIENCE_MS = 1_800_000;

function compileFromTarball(t) {
  const { classes } = JSON.parse(readFileSync(join(CASE, 'meaning.json')));
  const folder = folderWith(t, { 'package.json': '{}', 'labels.txt': classes.join('\r\n') });
  shell(`npm pack --pack-destination "${folder}"`);
  const bin = folderWith(t, {});
  for (const name of ['node', 'npm', 'npx', 'sh']) symlinkSync(shell(`command -v ${name}`).trim(), join(bin, name));
  const photograph = resolve(shell('ls .cache/python-torch/lib/*/site-packages/skimage/data/coffee.png').trim());
  shell('npm install --no-audit --no-fund --prefer-offline ./dunlin-*.tgz', folder, { PATH: bin });
  const flags = `--weights float16 --labels labels.txt --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --softmax`;
  shell(`npx --no dunlin compile "${CASE}/model.onnx" --out www/my/site ${flags} --sample "${photograph}"`, folder, {
    PATH: bin,
  });
  return join(folder, 'www');
}

test('ResNet-18 names a photograph on each back end, and again offline', async (t) => {
  const args = ['-u', '-m', 'http.server', '--bind', '127.0.0.1', '0'];
  const server = spawn('python3', args, { cwd: compileFromTarball(t), stdio: ['ignore', 'pipe', 'ignore'] });
  t.after(() => server.kill());
  const site = `${/http:\S+\//.exec(await once(server.stdout, 'data'))}my/site/`;
  const browser = await launchChromium(WEBGPU_ARGS);
  t.after(() => browser.close());
  const page = await openPage(browser, 'about:blank');
  page.setDefaultTimeout(PATIENCE_MS);

  async function classify(backend) {
    await page.goto(`${site}?backend=${backend}`);
    await page.locator('#guesses li, #status.error').first().waitFor();
    assert.deepEqual(await page.locator('#status.error').allTextContents(), []);
    assert.equal(await page.textContent('#guesses li span'), 'espresso');
    assert.match(await page.textContent('#backend'), new RegExp(`^${backend}`));
  }

  for (const backend of BACKENDS) await t.test(backend, () => classify(backend));
  await page.getByText('It now works offline').waitFor();
  server.kill();
  await once(server, 'exit');
  await assert.rejects(fetch(site));
  for (const backend of BACKENDS) await t.test(`${backend}, offline`, () => classify(backend));
  assert.deepEqual(page.problems, []);
});
