// What is shared between sessions, and that it all comes back. Each test must end with no memory in use.
import assert from 'node:assert/strict';
import { afterEach, test } from 'node:test';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { env, InferenceSession, memoryUsage } from 'dunlin';
import { serve } from '../../scripts/server.mjs';
import { ADDER_FEEDS, BIAS_FILE, externalAdder, noise, product } from '../api/models.mjs';
import { eventually, expectError } from '../support/expect.mjs';
import { faultyFile } from '../support/faulty.mjs';
import { bytesOf, model, node } from '../support/onnx.mjs';

env.wasm.numThreads = 2;
setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const SMALL = product();
const LARGE = product(2100, 2100);
/** What an engine with no model holds. */
const IDLE_BYTES = 20_000;

const WAITS = { skip: !process.env.DUNLIN_EFFORT && 'it waits for idle memories to go, so only make test-all runs it' };

const sessions = [];
async function create(...args) {
  const session = await InferenceSession.create(...args);
  sessions.push(session);
  return session;
}
const releaseAll = () => Promise.all(sessions.splice(0).map((session) => session.release()));
const copiesOf = async ({ bytes }) => Math.round((await memoryUsage()).cpuBytes / bytes.length);
const expectNothingInUse = async () => assert.ok((await memoryUsage()).cpuBytes < IDLE_BYTES, 'memory is in use');
const memoryOf = (session) => session.handler.runtime;
const streamOf = (bytes) => new Blob([bytes]).stream();

afterEach(async () => {
  await releaseAll();
  await eventually(expectNothingInUse);
});

async function host(t, bytes, settings) {
  const file = faultyFile(bytes, settings);
  const { url, close } = await serve({ mounts: {}, routes: { '/model.onnx': file.serve } });
  t.after(close);
  return Object.assign(file, { url: `${url}/model.onnx` });
}

/** The same model with its last weight changed: its size is the same, and its answer is not. */
function altered(bytes) {
  const copy = Buffer.from(bytes);
  copy.writeFloatLE(1000, copy.lastIndexOf(bytesOf(noise([515 * 301], 1).data.subarray(-1))));
  return copy;
}

test('every kind of source shares one copy, in sequence and at once', async (t) => {
  const { bytes, expectRight } = SMALL;
  const { url } = await host(t, bytes);
  const blob = new Blob([bytes]);
  const sources = async () => [
    url,
    bytes,
    bytes.slice(),
    blob,
    URL.createObjectURL(blob),
    streamOf(bytes),
    await fetch(url),
  ];
  for (const source of await sources()) await create(source);
  assert.equal(await copiesOf(SMALL), 1);
  await releaseAll();
  await Promise.all((await sources()).map((source) => create(source)));
  assert.equal(await copiesOf(SMALL), 1);
  while (sessions.length) {
    await expectRight(sessions[0], 2);
    await sessions.shift().release();
  }
});

test('a model that differs in one weight is not shared, even from the same array', async () => {
  const bytes = SMALL.bytes.slice();
  const first = await create(bytes);
  bytes.set(altered(bytes));
  const second = await create(bytes);
  await SMALL.expectRight(first);
  await assert.rejects(SMALL.expectRight(second), /relative error/);
});

test('external data is part of the content', async () => {
  const sumWith = async (data) => {
    const session = await create(externalAdder('bias.bin'), { externalData: [{ path: 'bias.bin', data }] });
    return [...(await session.run(ADDER_FEEDS)).sum.data];
  };
  assert.deepEqual(await sumWith(BIAS_FILE), [11, 22, 33]);
  assert.deepEqual(await sumWith(new Uint8Array(16)), [1, 2, 3]);
  assert.deepEqual(await sumWith(streamOf(new Uint8Array(16))), [1, 2, 3]);
  assert.deepEqual(await sumWith(new Response(BIAS_FILE)), [11, 22, 33]);
});

test('a Blob that has been seen is not read again', async (t) => {
  const blob = new Blob([SMALL.bytes]);
  const { mock } = t.mock.method(blob, 'stream');
  await Promise.all([create(blob), create(blob)]);
  await create(blob);
  assert.equal(mock.callCount(), 1);
});

test('a URL is matched by its validator, and by nothing less', async (t) => {
  const file = await host(t, SMALL.bytes);
  await Promise.all(Array.from({ length: 4 }, () => create(file.url)));
  assert.equal(file.asked.length, 1);
  Object.assign(file, { cuts: [10], stall: true });
  await SMALL.expectRight(await create(file.url));
  for (const tag of ['"2"', undefined]) {
    Object.assign(file, { tag, bytes: altered(SMALL.bytes) });
    await assert.rejects(SMALL.expectRight(await create(file.url)), /relative error/);
  }
  file.bytes = SMALL.bytes;
  await SMALL.expectRight(await create(file.url));
});

test('a large model has its own memory, however its size comes to light', async () => {
  const weights = noise([2100, 2100], 1);
  const external = model({
    inputs: { x: ['float32', ['rows', 2100]] },
    outputs: { y: ['float32'] },
    weights: { w: { ...weights, external: { location: 'w' } } },
    nodes: [node('MatMul', ['x', 'w'], ['y'])],
  });
  const small = await create(SMALL.bytes);
  assert.equal(memoryOf(await create(product(9, 5).bytes)), memoryOf(small));
  const externalData = [{ path: 'w', data: bytesOf(weights.data) }];
  for (const source of [LARGE.bytes, streamOf(LARGE.bytes), external]) {
    const large = await create(source, { externalData });
    assert.notEqual(memoryOf(large), memoryOf(small));
    await LARGE.expectRight(large, 2);
    await large.release();
  }
});

test('a released memory is used again, and dropped when it is not', WAITS, async () => {
  const first = await create(LARGE.bytes);
  const memory = new WeakRef(memoryOf(first).memory);
  await first.release();
  const second = await create(LARGE.bytes);
  assert.equal(memoryOf(second), memoryOf(first));
  await second.release();
  await eventually(async () => {
    collectGarbage();
    assert.deepEqual(
      [memory.deref(), await memoryUsage()],
      [undefined, { ...(await memoryUsage()), reservedBytes: 0 }],
    );
  });
  await assert.rejects(LARGE.expectRight(second, 1), /released/);
  assert.throws(() => second.placement(), /released/);
  await SMALL.expectRight(await create(SMALL.bytes));
});

test('a forgotten session is collected', async () => {
  await InferenceSession.create(SMALL.bytes).then(SMALL.expectRight);
  await eventually(() => {
    collectGarbage();
    return expectNothingInUse();
  });
});

test('progress counts the bytes of the file, whatever the server says of them', async (t) => {
  const { length } = SMALL.bytes;
  for (const [settings, total] of [[{}, length], [{ gzip: true }], [{ length: false }]]) {
    const { url } = await host(t, SMALL.bytes, settings);
    const reports = [];
    await create(url, { onProgress: (report) => reports.push(report) });
    assert.deepEqual(reports.pop(), { file: url, loaded: length, total: length });
    assert.ok(reports.length > 1);
    for (const [index, report] of reports.entries()) {
      assert.ok(report.loaded > (reports[index - 1]?.loaded ?? 0) && report.loaded <= length);
      assert.equal(report.total, total);
    }
    await releaseAll();
  }
});

test('a dropped download goes on where it stopped, with or without ranges', async (t) => {
  for (const ranges of [true, false]) {
    const file = await host(t, SMALL.bytes, { ranges, cuts: [100_001, 300_002] });
    await SMALL.expectRight(await create(file.url));
    assert.deepEqual(file.asked, ['all', 'bytes=100001-', `bytes=${ranges ? 400_003 : 300_002}-`]);
    await releaseAll();
  }
});

test('faults end in a clear error, and other sessions go on', async (t) => {
  const bystander = await create(SMALL.bytes);
  const change = function () {
    this.tag = '"2"';
  };
  const faults = [
    [{ status: 404 }, /404/],
    [{ down: true }, /fetch failed/],
    [{ cuts: [5e6], tag: undefined }, /broke off after 5000000 bytes/],
    [{ cuts: [5e6, 0] }, /broke off after 5000000 bytes/],
    [{ cuts: [5e6], onCut: change }, /changed on the server/],
    [{ bytes: LARGE.bytes.subarray(0, 17e6) }, /cut|trunc|ends/],
  ];
  for (const [settings, message] of faults) {
    const file = await host(t, LARGE.bytes, settings);
    await Promise.all([1, 2].map(() => expectError(create(file.url), /cannot load .*model\.onnx/, message)));
    await SMALL.expectRight(bystander, 2);
  }
  const used = new Response('text');
  await used.text();
  await expectError(create(used), /already been read/);
  await expectError(create(new Response('', { status: 403 })), /403/);
  await expectError(create(new Response('text').body.pipeThrough(new TextDecoderStream())), /Uint8Array/);
});

test('running out of memory in a load is an error, and other sessions go on', WAITS, async (t) => {
  const bystander = await create(SMALL.bytes);
  const { Memory } = WebAssembly;
  t.mock.method(WebAssembly, 'Memory', function cramped(limits) {
    return new Memory({ ...limits, maximum: 128 });
  });
  await eventually(async () => assert.ok((await memoryUsage()).reservedBytes < LARGE.bytes.length));
  await expectError(create(LARGE.bytes), /cannot load/, /out of memory/);
  await SMALL.expectRight(bystander);
  await eventually(async () =>
    assert.equal((await memoryUsage()).reservedBytes, bystander.handler.inspect().memoryBytes),
  );
});

test('a cancel stops the download, unless another call still wants it', async (t) => {
  const file = await host(t, LARGE.bytes, { cuts: [1e6], stall: true });
  const cancelled = (source) => {
    const controller = new AbortController();
    const creating = create(source, { signal: controller.signal, onProgress: () => controller.abort() });
    return assert.rejects(creating, { name: 'AbortError', message: 'the load was cancelled' });
  };
  await cancelled(file.url);
  await eventually(() => assert.equal(file.open, 0));
  await cancelled(LARGE.bytes);
  await cancelled(new ReadableStream({ start: (stream) => stream.enqueue(LARGE.bytes.subarray(0, 99)) }));
  await eventually(expectNothingInUse);
  await assert.rejects(create(file.url, { signal: AbortSignal.abort() }), { name: 'AbortError' });

  const throwing = assert.rejects(create(file.url, { onProgress: () => assert.fail('mine') }), /mine/);
  const [, session] = await Promise.all([cancelled(file.url), create(file.url), throwing]);
  await LARGE.expectRight(session, 1);
  assert.equal(file.asked.length, 2);
});
