import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { BIAS_FILE, externalAdder } from '../api/models.mjs';
import { folderWith } from '../support/folder.mjs';

const MNIST = 'examples/demo/mnist.onnx';
const run = (...args) => spawnSync('build/native/dunlin-run', args, { encoding: 'utf8' });

test('dunlin-run prints shapes and times', () => {
  const { status, stdout } = run(MNIST, '--dim', 'batch=3', '--threads', '2', '--runs', '4');
  assert.equal(status, 0);
  assert.match(stdout, /image: float32 \[3,1,28,28\]/);
  assert.match(stdout, /logits: float32 \[3,10\]/);
  assert.match(stdout, /median +[\d.]+ ms.*runs: 4, threads: 2/);
});

test('dunlin-run computes with external data, on inputs that follow the seed', (t) => {
  const path = join(folderWith(t, { 'model.onnx': externalAdder('bias.bin'), 'bias.bin': BIAS_FILE }), 'model.onnx');
  function values(name, seed) {
    const { stdout } = run(path, '--shape', 'x=1,3', '--seed', seed);
    return new RegExp(` ${name}: float32 \\[1,3\\] (.*)`).exec(stdout)[1].split(' ').map(Number);
  }
  const [x, sum] = [values('x', 1), values('sum', 1)];
  const biases = sum.map((value, i) => (value - x[i]).toFixed(3));
  assert.deepEqual(biases, ['10.000', '20.000', '30.000']);
  assert.notDeepEqual(values('x', 2), x);
});

test('dunlin-run names what is wrong', () => {
  const cases = [
    [['absent.onnx'], 1, /absent\.onnx/],
    [[MNIST, '--dim', 'bacth=2'], 1, /"bacth"/],
    [[MNIST, '--shape', 'image=1,1,5,5'], 1, /\[1,1,5,5\]/],
    [[MNIST, '--threads', 'many'], 2, /--threads many/],
    [[MNIST, '--runs'], 2, /--runs/],
    [[], 2, /usage/],
  ];
  for (const [args, expectedStatus, pattern] of cases) {
    const { status, stderr } = run(...args);
    assert.equal(status, expectedStatus);
    assert.match(stderr, pattern);
  }
});
