// Every block of code in the manual is taken from its page and run, or is skipped here by name. A sample is known as
// "PAGE: TEXT", where the text occurs in that block alone.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { after, test } from 'node:test';
import { serve } from '../../scripts/server.mjs';
import { TINY_CHAT } from '../chat/tiny.mjs';
import { launchChromium, openPage } from '../support/browser.mjs';
import { faultyFile } from '../support/faulty.mjs';
import { WEBGPU_CANVAS_ARGS } from '../support/gpu.mjs';
import { COMMANDS } from './commands.mjs';
import { MEMORY_SAMPLES } from './memory.mjs';
import { SCRIPTS } from './scripts.mjs';

const IN_A_NEW_COPY = 'tests/slow/checkout.test.mjs runs it in a new copy of the project';
const INSTALLS_C = 'it installs into the home folder; tests/slow/library.test.mjs does the like';
const INSTALLS_NPM = 'it installs packages; tests/slow/packaging.test.mjs does the like';
const RUNS_TESTS = 'it runs the tests';

const SKIPPED = {
  'README.md: make demo': RUNS_TESTS,
  'README.md: console.log(logits': IN_A_NEW_COPY,
  'README.md: int main': IN_A_NEW_COPY,
  'README.md: cc example.c': IN_A_NEW_COPY,
  'c.md: cmake --install': INSTALLS_C,
  'c.md: pkg-config': INSTALLS_C,
  'migrating.md: npm pack': INSTALLS_NPM,
  'migrating.md: "overrides"': INSTALLS_NPM,
  'testing.md: make test-cases': RUNS_TESTS,
  'testing.md: gpu-rig': RUNS_TESTS,
  'testing.md: @case': 'it is a part of a test, in Python',
};

const HEADERS = 'api.md: Cross-Origin-Opener-Policy';
const IMPORTS = {
  dunlin: '/dist/dunlin.mjs',
  'dunlin/chat': '/dist/dunlin-chat.mjs',
  'dunlin/media': '/dist/media/media.js',
};
const PAGE = `<!doctype html><title>Dunlin</title><link rel="icon" href="data:,">
  <script type="importmap">${JSON.stringify({ imports: IMPORTS })}</script>`;
const MOUNTS = { '/': '.', '/assets/dunlin/': 'dist', '/site/': 'build/site' };

/** The page is cross-origin isolated by the headers that the manual gives for that. */
async function openTab() {
  const { code } = blocks.find((block) => isOf(HEADERS, block));
  const headers = Object.fromEntries(Array.from(code.matchAll(/(.+): (.+)/g), (match) => match.slice(1)));
  const routes = { '/': PAGE };
  const browser = await launchChromium(WEBGPU_CANVAS_ARGS);
  const server = await serve({ mounts: MOUNTS, routes, isolated: false, headers });
  return { routes, page: await openPage(browser, server.url), close: () => browser.close().finally(server.close) };
}

/** One tab serves all the samples, since a reload costs far less than a new one. */
let opening;
function tab() {
  opening ??= openTab();
  return opening;
}
after(async () => (await opening)?.close());

async function runInPage(_, code, name) {
  const { page, routes } = await tab();
  // The last line lets a check see the sample's own variables.
  routes['/sample.mjs'] = `${code}\nexport const lookUp = (name) => eval(name);`;
  for (const [path, file] of Object.entries(SCRIPTS[name].files ?? {})) {
    routes[`/${path}`] = faultyFile(typeof file === 'string' ? readFileSync(file) : file).serve;
  }
  const { chatFolder: folder } = SCRIPTS[name];
  for (const [path, file] of Object.entries(folder ? TINY_CHAT : {})) routes[`/${folder}/${path}`] = file;
  await page.reload();
  const run = async (args) => (await import('/tests/docs/scripts.mjs')).runScript(...args);
  await page.evaluate(run, [name, /^import /m.test(code)]);
  assert.deepEqual(page.problems.splice(0), []);
}

const RUNNERS = {
  ...Object.fromEntries(Object.keys(SCRIPTS).map((name) => [name, runInPage])),
  ...COMMANDS,
  ...MEMORY_SAMPLES,
  [HEADERS]: async () => assert.equal(await (await tab()).page.evaluate('crossOriginIsolated'), true),
};

function blocksOf(path) {
  const text = readFileSync(path, 'utf8');
  return Array.from(text.matchAll(/^ *```.*\n([\s\S]*?)^ *```$/gm), ({ 1: code, index }) => ({
    place: `${path}:${text.slice(0, index).split('\n').length}`,
    page: basename(path),
    code,
  }));
}

const pages = readdirSync('docs').filter((name) => name.endsWith('.md'));
const blocks = ['README.md', ...pages.map((name) => `docs/${name}`)].flatMap(blocksOf);
const names = Object.keys({ ...RUNNERS, ...SKIPPED });
const isOf = (name, { page, code }) => name.startsWith(`${page}: `) && code.includes(name.slice(page.length + 2));

for (const block of blocks) {
  const [name] = names.filter((each) => isOf(each, block));
  test(`${block.place} (${name})`, { skip: SKIPPED[name] }, (t) => {
    assert.ok(name, 'no test in tests/docs covers this block');
    return RUNNERS[name](t, block.code, name);
  });
}

test('each name is that of one block', () => {
  const astray = names.filter((name) => blocks.filter((block) => isOf(name, block)).length !== 1);
  assert.deepEqual(astray, []);
});
