// dunlin inspect, run, bench, serve and publish.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { negator } from '../api/models.mjs';
import { parseSample } from '../conformance/sample.mjs';
import { echo, layers, npy } from '../site/models.mjs';
import { COMMAND, commandIn, contentsOf, MNIST } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';
import { shell } from '../support/shell.mjs';

test('inspect lists nodes and kernels with their shapes', () => {
  const text = commandIn('.').text('inspect --graph --dim batch=4', MNIST);
  assert.match(text, /^input +image +float32 +\[batch,1,28,28\]$/m);
  assert.match(text, /^Conv +3$/m);
  assert.match(text, /^\/12\/Flatten +Flatten +float32 \[4,432\]$/m);
  assert.match(text, /^conv +gpu +\[4,16,28,28\] +Conv\+Relu/m);
  assert.match(text, /^webgpu +(\d+) of \1 kernels on the GPU$/m);
});

test('inspect places what follows a size that depends on data, and says what a GPU leaves to the CPU', (t) => {
  const nodes = [
    node('NonZero', ['x'], ['places']),
    node('Cast', ['places'], ['wide'], { to: 11 }),
    node('Sqrt', ['wide'], ['y']),
  ];
  const folder = folderWith(t, {
    'm.onnx': model({ inputs: { x: ['float32', [5]] }, outputs: { y: ['float64'] }, nodes }),
  });
  const { placement } = commandIn(folder).json('inspect m.onnx --backend webgpu');
  const root = placement.webgpu.find((kernel) => kernel.nodes.some(({ operator }) => operator === 'Sqrt'));
  assert.equal(root.device, 'cpu');
  assert.match(root.reason, /float64/);
  assert.ok(placement.webgpu.some(({ device }) => device === 'gpu'));
});

test('run reads and writes .npy and .pb', (t) => {
  const rows = Int16Array.of(1, 2, 3, 4, 5, -6);
  const swapped = new Uint8Array(Buffer.from(Int16Array.of(1, 4, 2, 5, 3, -6).buffer).swap16());
  const folder = folderWith(t, {
    'echo.onnx': echo('int16'),
    'columns.npy': npy('>i2', '(2, 3)', swapped, 'True'),
    'short.npy': npy('<i2', '(2, 4)', rows),
    'reals.npy': npy('<f8', '(1,)', Float64Array.of(1.5)),
  });
  const dunlin = commandIn(folder);
  dunlin.text('run echo.onnx x=columns.npy --out out --format pb');
  const { name, dims, data } = parseSample(new Uint8Array(readFileSync(join(folder, 'out/a_b.pb'))));
  assert.deepEqual([name, dims, data], ['a/b', [2, 3], rows]);
  dunlin.text('run echo.onnx out/a_b.pb --out out');
  assert.deepEqual(readFileSync(join(folder, 'out/a_b.npy')), npy('<i2', '(2, 3)', rows));

  dunlin.fails(/short\.npy: int16 \[2,4\] takes 16 bytes, but the file has 12/, 'run echo.onnx short.npy');
  dunlin.fails(/float64, and the model takes int16, which cannot hold its 1\.5/, 'run echo.onnx reals.npy');
});

test('the commands take names that every JavaScript object has', (t) => {
  const folder = folderWith(t, {
    'in.onnx': negator(['__proto__', 'constructor'], ['a', 'b']),
    'out.onnx': negator(['x'], ['__proto__']),
    'x.npy': npy('<f4', '(1,)', Float32Array.of(3)),
  });
  const dunlin = commandIn(folder);
  const { inputs, errors } = dunlin.json('compile in.onnx --out site --backend js --dim __proto__=2');
  assert.deepEqual([inputs[0].sample, inputs[1].sample, errors[1].largest], [[2], [1], 0]);
  assert.deepEqual(dunlin.json('run out.onnx x.npy').outputs, [
    { name: '__proto__', type: 'float32', dims: [1], data: [-3] },
  ]);
});

test('bench times the runs asked for, and profiles one', (t) => {
  const folder = folderWith(t, {});
  const { times, milliseconds, kernels } = commandIn(folder).json('bench --runs 3 --trace trace.json', MNIST);
  assert.deepEqual(times.toSorted((a, b) => a - b).slice(0, 2), [milliseconds.fastest, milliseconds.median]);
  assert.equal(kernels.filter(({ kind }) => kind === 'conv').length, 3);
  assert.equal(JSON.parse(readFileSync(join(folder, 'trace.json'))).traceEvents.length, kernels.length);
});

test('serve gives its folder to this machine, isolated, and nothing else', async (t) => {
  const folder = folderWith(t, { 'outside.txt': 'outside', 'site/sub/index.html': 'inside', 'site/.env': 'hidden' });
  symlinkSync(join(folder, 'outside.txt'), join(folder, 'site/link.txt'));
  const server = spawn(process.execPath, [COMMAND, 'serve', 'site', '--port', '0', '--json'], { cwd: folder });
  t.after(() => server.kill());
  const { url } = JSON.parse(await once(server.stdout, 'data'));
  const { hostname, port } = new URL(url);
  assert.equal(hostname, '127.0.0.1');

  const response = await fetch(`${url}sub`);
  assert.deepEqual([response.url, await response.text()], [`${url}sub/`, 'inside']);
  assert.equal(response.headers.get('Content-Type'), 'text/html');
  assert.equal(response.headers.get('Cross-Origin-Opener-Policy'), 'same-origin');
  assert.equal(response.headers.get('Cross-Origin-Embedder-Policy'), 'require-corp');

  const statusOf = async (path, headers) =>
    (await once(get({ hostname, port, path, headers }), 'response'))[0].resume().statusCode;
  for (const path of ['/../outside.txt', '/..%2foutside.txt', '/link.txt', '/.env', '/%', '/%00'])
    assert.equal(await statusOf(path), 404, path);
  assert.equal(await statusOf('/sub/', { Host: 'elsewhere.invalid' }), 403);
  commandIn(folder).fails(/cannot use port \d+.*in use/, `serve site --port ${port}`);
});

test('publish pushes a branch, and leaves the repository as it was', (t) => {
  const folder = folderWith(t, { 'work/layers.onnx': layers(), 'work/index.html': 'home', 'work/.gitignore': 'site' });
  const work = join(folder, 'work');
  const git = (line) => shell(`git ${line}`, work).trim();
  shell('git init -q --bare remote.git && git init -q -b main work', folder);
  for (const setting of ['user.name Test', 'user.email test@example.org', 'commit.gpgsign false'])
    git(`config ${setting}`);
  git('remote add origin ../remote.git && git add . && git commit -qm First && git push -q origin main');
  shell('echo staged > index.html && git add index.html && echo edited > index.html && mkdir sub', work);
  const state = () => git('status --porcelain=v2 --branch && git diff && git branch');
  const before = state();
  const published = () => git('--git-dir ../remote.git ls-tree -r --name-only gh-pages').split('\n').sort();
  const dunlin = commandIn(work);

  dunlin.text('compile layers.onnx --out site --backend js');
  shell('echo example.org > site/CNAME', work);
  const first = commandIn(join(work, 'sub')).json('publish ../site');
  assert.deepEqual(published(), Object.keys(contentsOf(join(work, 'site'))));
  assert.deepEqual(dunlin.json('publish site'), { ...first, changed: false });

  shell('rm site/CNAME', work);
  dunlin.text('compile layers.onnx --out site --backend js --weights int8');
  commandIn(join(work, 'sub')).text('publish ../site');
  assert.deepEqual(published(), [...Object.keys(contentsOf(join(work, 'site'))), 'CNAME'].sort());
  assert.equal(git('--git-dir ../remote.git rev-parse gh-pages~'), first.commit);

  dunlin.fails(/main holds another site, whose index\.html would be replaced/, 'publish site --branch main');
  dunlin.text('publish site --branch main --force');
  assert.match(git('--git-dir ../remote.git show main:index.html'), /<title>layers/);
  assert.equal(git('--git-dir ../remote.git show main~:index.html main:.gitignore'), 'homesite');
  git('update-ref refs/remotes/origin/main main');
  assert.equal(state(), before);
});
