// The manual's command lines and its C, each block in a new folder.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ROOT } from '../../scripts/server.mjs';
import { TINY_CHAT } from '../chat/tiny.mjs';
import { brightness, colours, npy } from '../site/models.mjs';
import { COMMAND, contentsOf, MNIST } from '../support/command.mjs';
import { folderWith } from '../support/folder.mjs';
import { model, node } from '../support/onnx.mjs';
import { shell } from '../support/shell.mjs';

const NATIVE = join(ROOT, 'build/native');
const MODEL = { 'model.onnx': readFileSync(MNIST) };

/** It takes a free port, since the default may be in use. Gives the page that it serves. */
async function frontPage(t, line, cwd, variables) {
  const env = { ...process.env, ...variables };
  const server = spawn('sh', ['-c', `exec ${line} --port 0`], { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => server.kill());
  const [printed] = await Promise.race([once(server.stdout, 'data'), once(server, 'exit')]);
  const url = /http:\S+/.exec(printed)?.[0];
  assert.ok(url, `${line} failed`);
  return (await fetch(url)).text();
}

/** Gives what each line prints. The commands are put on the path in place of npx, which might ask a registry. */
export async function runLines(t, code, folder) {
  const bin = folderWith(t, {});
  symlinkSync(COMMAND, join(bin, 'dunlin'));
  const variables = { PATH: [bin, NATIVE, process.env.PATH].join(delimiter) };
  const lines = code.replace(/\\\n|^npx | +#.*/gm, '').match(/.+/g);
  const printed = [];
  for (const line of lines) {
    const serves = line.startsWith('dunlin serve');
    printed.push(serves ? await frontPage(t, line, folder, variables) : shell(line, folder, variables));
  }
  return printed;
}

export const COMMANDS = {
  async 'chat.md: dunlin chat'(t, code) {
    const files = Object.entries(TINY_CHAT).map(([name, file]) => [`smollm2/${name}`, file]);
    const [printed] = await runLines(t, code.replace('npx ', ''), folderWith(t, Object.fromEntries(files)));
    assert.match(printed, /^.{20,}\n$/s);
  },

  async 'README.md: dunlin compile'(t, code) {
    const [compiled] = await runLines(t, code, folderWith(t, MODEL));
    assert.match(compiled, /Wrote site\..* float16 weights/);
  },

  async 'weights.md: --training'(t, code) {
    const [all, some] = await runLines(t, code, folderWith(t, MODEL));
    assert.match(
      all,
      /^0\.weight +onnx::Conv_\d+ +float32 \[16,1,3,3\] +yes +the exporter folded a batch norm into it$/m,
    );
    assert.match(all, /: 8 of 8 initializers train.*^Warning: "0.weight"/ms);
    assert.match(some, /: 4 of 8 initializers train.*^4\.bias .* no +`frozen` names it$/ms);
  },

  async 'api.md: dunlin-run'(t, code) {
    const negation = model({
      inputs: { x: ['float32', ['batch', 'sequence']] },
      outputs: { y: ['float32'] },
      nodes: [node('Neg', ['x'], ['y'])],
    });
    const [printed] = await runLines(t, code, folderWith(t, { 'model.onnx': negation }));
    assert.match(printed, /y: float32 \[8,128\].*runs: 20, threads: 2/s);
  },

  async 'deploying.md: dunlin publish'(t, code) {
    const folder = folderWith(t, MODEL);
    shell('git init -q && git init -q --bare remote.git && git remote add origin remote.git', folder);
    shell('git config user.name Test && git config user.email test@example.org', folder);
    const [, served] = await runLines(t, code, folder);
    assert.match(served, /<title>model<\/title>/);
    assert.equal(shell('git --git-dir remote.git show gh-pages:index.html', folder), served);
  },

  async 'deploying.md: --labels'(t, code) {
    const folder = folderWith(t, {
      'resnet18.onnx': colours(),
      'imagenet.txt': 'red\ngreen\nblue\n',
      'coffee.jpg': readFileSync('examples/finetune/glands.jpg'),
    });
    await runLines(t, code, folder);
    const settings = /"labels":\["red","green","blue"\].*"mean":\[0.485,0.456,0.406\].*"softmax":true,"sample"/;
    assert.match(readFileSync(join(folder, 'site/index.html'), 'utf8'), settings);
  },

  async 'deploying.md: --window'(t, code) {
    const folder = folderWith(t, { 'cells.onnx': brightness(), 'well.tif': readFileSync('tests/media/files/lzw.tif') });
    assert.match((await runLines(t, code, folder))[0], /window +\[200,3000\]/);
  },

  async 'deploying.md: --percentiles'(t, code) {
    const folder = folderWith(t, {
      'cells.onnx': brightness(),
      'wells/A1.tif': readFileSync('tests/media/files/lzw.tif'),
    });
    assert.match((await runLines(t, code, folder))[0], /A1 +mask +uint8 +\[1,1,13,19\] +masks.mask.A1\.png/);
  },

  async 'deploying.md: dunlin inspect'(t, code) {
    const folder = folderWith(t, { ...MODEL, 'cat.npy': npy('<f4', '(1, 1, 28, 28)', new Float32Array(28 * 28)) });
    const [inspected, , timed] = await runLines(t, code, folder);
    const files = contentsOf(folder);
    assert.match(inspected, /float32 \[4,10\]/);
    assert.match(String(files[join('results', 'logits.npy')]), /'shape': \(1, 10\)/);
    assert.match(timed, /wasm, 2 thread/);
    assert.ok(JSON.parse(files['profile.json']).traceEvents.length > 0);
  },

  // dunlin-run is linked with the sample's table in place of the real one, whose file other families still need.
  'architecture.md: DN_KIND'(_, code) {
    const [, row] = code.split('\n');
    assert.ok(readFileSync('src/gpu/webgpu/variants.c', 'utf8').includes(`    ${row}\n`), 'the table has no such row');
  },

  'architecture.md: DN_FAMILY'(t, code) {
    const only = (operator) =>
      model({ inputs: { x: ['float32', [4]] }, outputs: { y: ['float32'] }, nodes: [node(operator, ['x'], ['y'])] });
    const folder = folderWith(t, {
      'sample.c': `#include "ops/op.h"\n${code}`,
      'real.c': '#define dn_activation_operators replaced\n#include "ops/families/activation.c"\n',
      'softsign.onnx': only('Softsign'),
      'softplus.onnx': only('Softplus'),
    });
    const engine = `"${ROOT}tools/dunlin_run.c" "${NATIVE}/libdunlin-core.a" -lm -pthread`;
    shell(`cc -std=c11 -Wall -Werror -I "${ROOT}include" -I "${ROOT}src" sample.c real.c ${engine} -o run`, folder);
    const printed = shell('./run softsign.onnx', folder);
    const [x, y] = Array.from(printed.matchAll(/float32 \[4\] (.*)/g), ([, values]) => values.split(' ').map(Number));
    assert.equal(y.length, 4);
    for (const [i, value] of x.entries()) assert.ok(Math.abs(y[i] - value / (1 + Math.abs(value))) < 1e-4, printed);
    assert.throws(() => shell('./run softplus.onnx', folder), /Softplus/);
  },
};
