// env.wasm.proxy with two workers. tests/browser/proxy.test.mjs has it on one, and what only a page can show.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import * as dunlin from 'dunlin';
import { COUNTER, countTo } from '../api/cancelling.mjs';
import { checks } from '../api/index.mjs';
import { floats, noise, product } from '../api/models.mjs';
import { eventually, expectClose, expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';

const { env, InferenceSession, memoryUsage } = dunlin;
Object.assign(env.wasm, { proxy: true, numThreads: 2 });

const createAll = (count, bytes) => Promise.all(Array.from({ length: count }, () => InferenceSession.create(bytes)));
const releaseAll = (sessions) => Promise.all(sessions.map((session) => session.release()));

test('sessions share one copy of the weights, and give it back', async () => {
  const { bytes, expectRight } = product(2100, 2100);
  const sessions = await createAll(5, bytes);
  await Promise.all(sessions.map((session, index) => expectRight(session, 1 + (index % 2))));
  assert.equal(Math.round((await memoryUsage()).cpuBytes / bytes.length), 1);
  await releaseAll(sessions);
  assert.ok((await memoryUsage()).cpuBytes < 20_000);
});

test('a short run ends while a long one over the same weights is in its kernels', async () => {
  const nodes = Array.from({ length: 40 }, (_, i) => node('MatMul', [`x${i}`, 'w'], [`x${i + 1}`]));
  const [inputs, outputs] = [{ x0: ['float32', ['rows', 256]] }, { x40: ['float32'] }];
  const w = floats(
    [256, 256],
    Array.from({ length: 256 * 256 }, (_, i) => +(i % 257 === 0)),
  );
  const [slow, quick] = await createAll(2, model({ inputs, outputs, weights: { w }, nodes }));
  const [many, one] = [noise([3000, 256], 1), noise([1, 256], 2)];
  await quick.run({ x0: one });

  let hasEnded = false;
  const long = slow.run({ x0: many }).finally(() => {
    hasEnded = true;
  });
  expectClose((await quick.run({ x0: one })).x40.data, one.data);
  assert.equal(hasEnded, false);
  expectClose((await long).x40.data, many.data);
  await releaseAll([slow, quick]);
});

test('answers stay right while other workers plan, pack and grow the memory', async () => {
  const models = [product(515, 301), product(130, 700), product(64, 64)];
  const work = async ({ bytes, expectRight }, first) => {
    for (let rows = first + 1; rows < 60; rows += 7) {
      const session = await InferenceSession.create(bytes);
      await Promise.all([rows, 1, rows + 1].map((count) => expectRight(session, count)));
      await session.release();
    }
  };
  await Promise.all([...models, ...models].map(work));
});

test('a Loop of many slices counts every step', async () => {
  const session = await InferenceSession.create(COUNTER);
  assert.equal((await session.run(countTo(200_000))).y.data[0], 200_000);
  await session.release();
});

test('a release fails the run in progress', async () => {
  const session = await InferenceSession.create(product().bytes);
  const run = expectError(session.run({ x: noise([67, 515], 1) }), /released during the run/);
  await Promise.all([session.release(), run]);
});

test('inputs are copied as the run is called, and never detached', async () => {
  const session = await InferenceSession.create(COUNTER);
  const feeds = { ...countTo(1), x: { ...floats([1], []), data: Float32Array.of(1, 2, 3).subarray(1, 2) } };
  const run = session.run(feeds);
  feeds.x.data[0] = 10;
  assert.deepEqual([(await run).y.data[0], (await session.run(feeds)).y.data[0]], [3, 11]);
});

test('a profile has the kernels that the worker ran', async (t) => {
  t.mock.method(console, 'log', () => {});
  const { bytes, expectRight } = product();
  const session = await InferenceSession.create(bytes, { enableProfiling: true });
  const start = performance.now();
  await expectRight(session);
  const [{ kind, calls, milliseconds }] = session.endProfiling().kernels;
  assert.deepEqual([kind, calls], ['matmul', 1]);
  assert.ok(milliseconds > 0 && milliseconds < performance.now() - start);
});

test("generate gives the tokens that it gives on the caller's thread", async () => {
  const tokens = [[], []];
  for (const proxy of [false, true]) {
    env.wasm.proxy = proxy;
    const session = await InferenceSession.create('tests/generation/tiny-gpt2/model.onnx');
    for await (const token of dunlin.generate(session, [3, 1, 4], { maxTokens: 12 })) tokens[+proxy].push(token);
    await session.release();
  }
  assert.equal(tokens[1].length, 12);
  assert.deepEqual(tokens[1], tokens[0]);
});

test('idle workers use no processor time', async () => {
  const { bytes, expectRight } = product();
  await expectRight(await InferenceSession.create(bytes));
  await eventually(async () => {
    const before = process.cpuUsage();
    await setTimeout(200);
    assert.ok(process.cpuUsage(before).user < 2000);
  });
});

test('the workers keep Node alive for a run, and no longer', async () => {
  const script = `
    import { env, InferenceSession } from 'dunlin';
    import { product } from './tests/api/models.mjs';
    Object.assign(env.wasm, { proxy: true, numThreads: 2 });
    const { bytes, expectRight } = product();
    InferenceSession.create(bytes).then(expectRight).then(() => console.log(env.wasm.numThreads + ' workers'));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script]);
  assert.equal(stdout, '2 workers\n');
});

for (const [name, check] of Object.entries(checks)) test(name, () => check(dunlin));
