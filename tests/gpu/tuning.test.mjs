// How a page measures its GPU, keeps the result, and waits for answers.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';
import { PACKED_DOTS, SUBGROUPS } from '../support/tuning.mjs';

let [browser, server] = [];
before(async () => {
  [browser, server] = await Promise.all([launchChromium(WEBGPU_ARGS), serve()]);
});
after(() => Promise.all([browser.close(), server.close()]));

/** Gives the page `ort`, `tuning`, `shaders` and `softmax`. Each shader's text first has `[from, to]` replaced. */
async function setUp([from, to] = ['', '']) {
  const [ort, tuning, { model, node }] = await Promise.all(
    ['/dist/dunlin.mjs', '/tests/support/tuning.mjs', '/tests/support/onnx.mjs'].map((path) => import(path)),
  );
  ort.env.wasm.numThreads = 1;
  const shaders = [];
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function ({ code }) {
    shaders.push(code);
    return createShaderModule.call(this, { code: code.replace(from, to) });
  };
  const file = model({
    inputs: { x: ['float32'] },
    outputs: { y: ['float32'] },
    nodes: [node('Softmax', ['x'], ['y'])],
  });
  /** Resolves to a session, and a function that runs it and tells whether it compiled a shader with subgroups. */
  async function softmax(options) {
    const session = await ort.InferenceSession.create(file, { executionProviders: ['webgpu'], ...options });
    const run = async (width) => {
      const before = shaders.length;
      await session.run({ x: new ort.Tensor('float32', new Float32Array(width), [1, width]) });
      return shaders.slice(before).some((text) => text.includes('subgroupAdd'));
    };
    return [session, run];
  }
  Object.assign(globalThis, { ort, tuning, shaders, softmax });
}

async function visit(t, replacement) {
  const page = await openPage(browser, server.url);
  t.after(() => page.close());
  await page.evaluate(setUp, replacement);
  return page;
}

const FEATURES = SUBGROUPS | PACKED_DOTS;

test('a feature is used only after its check, and never by an exact session', async (t) => {
  const page = await visit(t);
  const used = await page.evaluate(async () => {
    const [[, run], [, runExact]] = [await softmax(), await softmax({ precision: 'exact' })];
    const first = await run(700);
    await tuning.calibrate(ort);
    return [first, await runExact(700), await run(700)];
  });
  assert.deepEqual(used, [false, false, true]);
});

test('a trainer takes the tuning, unless it is exact', async (t) => {
  const page = await visit(t);
  const used = await page.evaluate(async () => {
    await softmax();
    await tuning.remember(ort, [tuning.SUBGROUPS, 1 << 12]);
    const file = await (await fetch('/examples/demo/mnist.onnx')).bytes();
    const usesSubgroups = async (precision) => {
      const before = shaders.length;
      const trainer = await ort.Trainer.create(file, { loss: 'output', precision, executionProviders: ['webgpu'] });
      await trainer.step({ image: new ort.Tensor('float32', new Float32Array(28 * 28), [1, 1, 28, 28]) });
      return shaders.slice(before).some((text) => text.includes('subgroupAdd'));
    };
    return [await usesSubgroups('exact'), await usesSubgroups('auto')];
  });
  assert.deepEqual(used, [false, true]);
});

test('the next visit has the tuning for its first answer, and measures nothing', async (t) => {
  const page = await visit(t);
  const measured = await page.evaluate(() => tuning.calibrate(ort));
  assert.equal(measured[0] & FEATURES, FEATURES);
  await page.reload();
  await page.evaluate(setUp);
  const later = await page.evaluate(async () => [
    await tuning.calibrate(ort),
    shaders.length,
    await (await softmax())[1](700),
  ]);
  assert.deepEqual(later, [measured, 0, true]);
});

for (const [fault, replacement, refused] of [
  ['gives wrong answers', ['dot4I8Packed(a.w, b.w)', 'dot4I8Packed(a.w, b.z)'], PACKED_DOTS],
  ['does not compile', ['subgroupAdd(', 'absent('], SUBGROUPS],
]) {
  test(`a feature that ${fault} is left out`, async (t) => {
    const [options] = await (await visit(t, replacement)).evaluate(() => tuning.calibrate(ort));
    assert.equal(options & FEATURES, FEATURES & ~refused);
  });
}

test('a real GPU is measured once, some time after the first answer', async (t) => {
  const events = await (await visit(t)).evaluate(async () => {
    Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', { value: false });
    const [[session, run], events] = [await softmax(), []];
    const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
    session.handler.tuner.measure = async () => events.push('measured') && [0, 1024];
    for (const _ of [0, 1]) {
      await run(3);
      events.push('answered');
      await pause(2000);
    }
    return events;
  });
  assert.deepEqual(events, ['answered', 'measured', 'answered']);
});

test('a page asks the browser for a late answer a bounded number of times, and never when idle', async (t) => {
  const [whileWaiting, whileIdle] = await (await visit(t)).evaluate(async () => {
    const [, run] = await softmax({ precision: 'exact' });
    const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
    await run(3);
    let questions = 0;
    const [{ popErrorScope }, { mapAsync }] = [GPUDevice.prototype, GPUBuffer.prototype];
    GPUDevice.prototype.popErrorScope = function () {
      questions++;
      return popErrorScope.call(this);
    };
    GPUBuffer.prototype.mapAsync = async function (...given) {
      await Promise.all([mapAsync.apply(this, given), pause(100)]);
      questions = 0;
      await pause(400);
    };
    await run(3);
    const waiting = questions;
    await pause(50);
    questions = 0;
    await pause(200);
    return [waiting, questions];
  });
  assert.ok(whileWaiting > 0 && whileWaiting <= 101, `${whileWaiting} questions in 400 ms`);
  assert.equal(whileIdle, 0);
});
