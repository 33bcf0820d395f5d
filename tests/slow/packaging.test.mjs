// The package as users get it: installed into empty folders, run in Node, and built into pages by each bundler.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { after, before, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { ISOLATION } from '../../scripts/server.mjs';
import { adder } from '../api/models.mjs';
import { TINY_CHAT } from '../chat/tiny.mjs';
import { useChromium } from '../support/browser.mjs';
import { folderWith } from '../support/folder.mjs';
import { shell } from '../support/shell.mjs';

const visit = useChromium({ before, after });

const TOOLS = resolve('tests/apps/node_modules');
const INSTALL = 'npm install --no-audit --no-fund --prefer-offline';
const POLICY = { 'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'" };

/** An expression that runs the adder with `ort`, in each way that needs a file of its own. It resolves to ANSWER. */
const ADD = `(async () => {
  ort.env.wasm.numThreads = 2;
  const sums = [];
  for (const [provider, proxy] of [['wasm', false], ['wasm', true], ['js', false]]) {
    ort.env.wasm.proxy = proxy;
    const session = await ort.InferenceSession.create(Uint8Array.of(${adder()}), { executionProviders: [provider] });
    sums.push((await session.run({ x: new ort.Tensor('float32', [1, 2, 3], [1, 3]) })).sum.data);
  }
  return \`\${sums.join(' ')} from Dunlin \${ort.env.versions.dunlin} on \${ort.env.wasm.numThreads} threads\`;
})()`;
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const ANSWER = `11,22,33 11,22,33 11,22,33 from Dunlin ${version} on 2 threads`;

const NODE_APP = {
  'package.json': '{}',
  'imports.mjs': `import * as ort from 'dunlin'; console.log(await ${ADD});`,
  'requires.cjs': `const ort = require('dunlin'); ${ADD}.then(console.log);`,
  'trains.mjs': `import { Tensor, Trainer } from 'dunlin';
    const trainer = await Trainer.create('mnist.onnx', { loss: 'cross-entropy' });
    const image = new Tensor('float32', new Float32Array(784).fill(0.5), [1, 1, 28, 28]);
    const step = async () => (await trainer.step({ image }, { target: new Tensor('int64', [3], [1]) })).loss;
    console.log((await step()) > (await step()));`,
  'mnist.onnx': readFileSync('examples/demo/mnist.onnx'),
  'chats.mjs': `import { Chat } from 'dunlin/chat';
    const chat = await Chat.create('./llama');
    for await (const _ of chat.reply([{ role: 'user', content: 'Hi' }], { maxTokens: 3 }));
    console.log(chat.report.completionTokens);`,
  ...Object.fromEntries(Object.entries(TINY_CHAT).map(([name, bytes]) => [`llama/${name}`, bytes])),
};

/** A library that requires onnxruntime-web, as vad-web does. */
const LIBRARY = {
  'library/package.json': JSON.stringify({
    name: 'library',
    version: '1.0.0',
    dependencies: { 'onnxruntime-web': '1' },
  }),
  'library/index.js': `const ort = require('onnxruntime-web/wasm'); exports.env = ort.env; exports.add = () => ${ADD};`,
};

let tarball;
before((t) => {
  const folder = folderWith(t, {});
  shell(`npm pack --pack-destination "${folder}"`);
  tarball = join(folder, `dunlin-${version}.tgz`);
});

/** A PATH with only these programs on it. */
function pathWith(t, ...programs) {
  const folder = folderWith(t, {});
  for (const name of programs) symlinkSync(shell(`command -v ${name}`).trim(), join(folder, name));
  return { PATH: folder };
}

function assertRunsInNode(folder) {
  assert.equal(shell('node imports.mjs && node requires.cjs', folder), `${ANSWER}\n${ANSWER}\n`);
  assert.equal(shell('node trains.mjs && node chats.mjs', folder), 'true\n3\n');
}

/** A repository that holds the files of the working tree. */
function gitUrl(t) {
  const folder = folderWith(t, {});
  shell(`git ls-files -z | tar -c --null -T - | tar -x -C "${folder}"`);
  shell('git init -q && git add -f . && git -c user.name=test -c user.email=test@example.com commit -qm Copy', folder);
  const link = join(folder, '..', `dunlin-${process.pid}.git`); // npm cannot clone from a path with a space
  symlinkSync(folder, link);
  t.after(() => shell(`rm "${link}"`));
  return `git+${pathToFileURL(link)}`;
}

test('the tarball installs with no compiler, runs by import and by require, trains and chats', (t) => {
  const folder = folderWith(t, NODE_APP);
  shell(`${INSTALL} "${tarball}"`, folder, pathWith(t, 'sh', 'node', 'npm'));
  assertRunsInNode(folder);
  assert.deepEqual(
    readdirSync(join(folder, 'node_modules')).filter((name) => name.includes('onnxruntime')),
    ['onnxruntime-common'],
  );
});

test("its types check, with none of Node's", (t) => {
  const app = `
    import { env, InferenceSession, Tensor } from 'dunlin/webgpu';
    env.dunlin.assetPath = '/dunlin/';
    const options: InferenceSession.SessionOptions = { executionProviders: ['wasm'] };
    const session: InferenceSession = await InferenceSession.create('model.onnx', options);
    export const sum: Tensor = (await session.run({ x: new Tensor('float32', [1]) })).sum;
    // @ts-expect-error
    await session.run('x');`;
  const folder = folderWith(t, { 'package.json': '{}', 'app.mts': app });
  shell(`${INSTALL} "${tarball}"`, folder);
  shell(`"${resolve('node_modules/.bin/tsc')}" --strict --noEmit --module nodenext app.mts`, folder);
});

for (const compiler of ['typescript-5.0', 'typescript-5.9']) {
  test(`its declarations check in ${compiler}`, (t) => {
    const folder = folderWith(t, { 'package.json': '{}', 'app.mts': readFileSync('tests/api/types.mts') });
    shell(`${INSTALL} "${tarball}"`, folder);
    shell(`node "${TOOLS}/${compiler}/bin/tsc" --strict --noEmit --module nodenext --target es2022 app.mts`, folder);
  });
}

test("npm's overrides put it under a library", (t) => {
  const manifest = {
    dependencies: { 'onnxruntime-web': `file:${tarball}` },
    overrides: { 'onnxruntime-web': '$onnxruntime-web' },
  };
  const folder = folderWith(t, { ...LIBRARY, 'package.json': JSON.stringify(manifest) });
  shell(`${INSTALL} --install-links ./library`, folder);
  assert.equal(shell(`node -e "require('library').add().then(console.log)"`, folder).trim(), ANSWER);
});

test('an install from a git URL builds itself', (t) => {
  const folder = folderWith(t, NODE_APP);
  shell(`${INSTALL} ${gitUrl(t)}`, folder);
  assertRunsInNode(folder);
});

test('an install from a git URL names the tools that it lacks', (t) => {
  const folder = folderWith(t, NODE_APP);
  const path = pathWith(t, ...'sh bash basename dirname getconf sed uname git make node npm'.split(' '));
  assert.throws(
    () => shell(`${INSTALL} ${gitUrl(t)}`, folder, path),
    /Dunlin needs CMake and a clang.*apt-get install/s,
  );
});

/** Each makes dist/index.html from src/index.js. The alias is the one in docs/migrating.md. */
const BUNDLERS = {
  vite: (alias) => `node "${TOOLS}/vite/bin/vite.js" build ${alias ? '--config alias.mjs' : ''}`,
  webpack: (alias) => {
    const options = JSON.stringify(alias ? { resolve: { alias: { 'onnxruntime-web': 'dunlin' } } } : {});
    const report = '(error, stats) => assert(!error && !stats.hasErrors(), error ?? stats.toString())';
    return `node -e 'require("${TOOLS}/webpack")(${options}, ${report})'`;
  },
  esbuild: (alias) => {
    const options = alias ? '--alias:onnxruntime-web=dunlin --splitting --format=esm' : '';
    return `"${resolve('node_modules/.bin/esbuild')}" main=src/index.js --bundle --outdir=dist ${options}`;
  },
};

const html = (script) => `<!doctype html><link rel="icon" href="data:,"><script ${script}></script>`;

function pageProject(t, alias) {
  const source = alias
    ? `import library from 'library'; import { env } from 'onnxruntime-web/webgpu';
       globalThis.add = env === library.env ? library.add : () => 'two copies of the engine';`
    : `import * as ort from 'dunlin'; globalThis.add = () => ${ADD};`;
  const folder = folderWith(t, {
    ...LIBRARY,
    'package.json': '{}',
    'alias.mjs': "export default { resolve: { alias: { 'onnxruntime-web': 'dunlin' } } };",
    'index.html': html('type="module" src="/src/index.js"'),
    'src/index.js': source,
    'dist/index.html': html(`${alias ? 'type="module"' : ''} src="main.js"`),
  });
  shell(`${INSTALL} "${tarball}" && mv library node_modules/`, folder);
  return folder;
}

async function assertAdds(page) {
  page.on('console', (message) => message.type() === 'warning' && page.problems.push(message.text()));
  await page.waitForFunction(() => globalThis.add);
  assert.deepEqual([await page.evaluate(() => globalThis.add()), ...page.problems], [ANSWER]);
}

for (const [name, command] of Object.entries(BUNDLERS)) {
  for (const alias of [false, true]) {
    test(`${name} builds a page, with ${alias ? 'an alias for a library' : 'no configuration'}`, async (t) => {
      const folder = pageProject(t, alias);
      shell(command(alias), folder);
      // esbuild's worker starts from a blob: URL, which the policy forbids.
      const headers = name === 'esbuild' ? {} : POLICY;
      const { page } = await visit(t, { mounts: { '/': join(folder, 'dist') }, headers }, '/index.html');
      await assertAdds(page);
    });
  }
}

test("Vite's development server serves a page", async (t) => {
  const { createServer } = await import(pathToFileURL(join(TOOLS, 'vite/dist/node/index.js')));
  const vite = await createServer({ root: pageProject(t, false), server: { host: '127.0.0.1', headers: ISOLATION } });
  const { page } = await visit(t);
  try {
    await vite.listen();
    await page.goto(vite.resolvedUrls.local[0]);
    await assertAdds(page);
  } finally {
    await vite.close();
  }
});
