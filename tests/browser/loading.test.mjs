// env.wasm.proxy in pages, and how faults end there. tests/node/{proxy,sharing}.test.mjs go into more detail.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { product } from '../api/models.mjs';
import { serve, useChromium } from '../support/browser.mjs';
import { faultyFile } from '../support/faulty.mjs';

const visit = useChromium({ before, after });

/** Gives the page `ort`, and what the tests' own modules export. */
const prepare = (page, settings, script = '/dist/dunlin.mjs') =>
  page.evaluate(
    async ([settings, script]) => {
      const ort = await import(script);
      Object.assign(ort.env.wasm, { numThreads: 2, ...settings });
      const paths = ['api/models', 'api/cancelling', 'support/expect', 'support/onnx'];
      Object.assign(globalThis, { ort }, ...(await Promise.all(paths.map((path) => import(`/tests/${path}.mjs`)))));
    },
    [settings, script],
  );

/** Checks a product, and says how many threads there were, and how many memories the page's own thread made. */
const multiply = (page) =>
  page.evaluate(async () => {
    let memories = 0;
    WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
      construct: (Memory, [limits]) => ++memories && new Memory(limits),
    });
    const { bytes, expectRight } = product();
    await expectRight(await ort.InferenceSession.create(bytes));
    return { threads: ort.env.wasm.numThreads, memories };
  });

/** Runs in the page. */
async function meetFaults() {
  const { InferenceSession, memoryUsage } = ort;
  const bystander = await InferenceSession.create(adder());
  await expectAdds(bystander);
  const before = (await memoryUsage()).cpuBytes;
  const survive = async (...expectation) => {
    await expectError(...expectation);
    await expectAdds(bystander);
  };

  await survive(InferenceSession.create('/absent.onnx'), /absent\.onnx.*404/);
  await survive(InferenceSession.create('/dropped.onnx'), /dropped\.onnx.*broke off after \d+ bytes/);
  const loading = new AbortController();
  const onProgress = () => loading.abort();
  await survive(InferenceSession.create('/stalled.onnx', { signal: loading.signal, onProgress }), /load was cancelled/);

  // Each of the three results takes 2 GB, so one memory cannot hold them. None is ever written.
  const names = ['a', 'b', 'c'];
  const greedy = await InferenceSession.create(
    model({
      inputs: { shape: ['int64', [1]], ...Object.fromEntries(names.map((name) => [name, ['float32', [1]]])) },
      outputs: Object.fromEntries(names.map((name) => [`${name}s`, ['float32']])),
      nodes: names.map((name) => node('Expand', [name, 'shape'], [`${name}s`])),
    }),
  );
  const one = floats([1], [1]);
  const expand = (size) => greedy.run({ shape: new ort.Tensor('int64', [size]), a: one, b: one, c: one });
  await survive(expand(5e8), /out of memory/);
  expectEqual((await expand(2)).cs.data, [1, 1]);
  await greedy.release();

  const counter = await InferenceSession.create(COUNTER);
  await survive(counter.run(ENDLESS, { signal: AbortSignal.timeout(30) }), /run was cancelled/);
  await Promise.all([survive(counter.run(ENDLESS), /released during the run/), counter.release()]);

  // An executor keeps its working memory for as long as it has a session.
  await eventually(async () => expectEqual((await memoryUsage()).cpuBytes - before < 100_000, true));
}

for (const [isolated, proxy] of [
  [true, false],
  [true, true],
  [false, true],
]) {
  test(`faults end in clear errors and leak nothing, with isolation ${isolated} and proxy ${proxy}`, async (t) => {
    const { bytes } = product();
    const routes = {
      '/dropped.onnx': faultyFile(bytes, { cuts: [4e5], tag: undefined }).serve,
      '/stalled.onnx': faultyFile(bytes, { cuts: [4e5], stall: true }).serve,
    };
    const { page } = await visit(t, { isolated, routes });
    await prepare(page, { proxy });
    assert.deepEqual(await multiply(page), { threads: isolated ? 2 : 1, memories: proxy ? 0 : 1 });
    await page.evaluate(meetFaults);
    assert.deepEqual(
      page.problems.filter((problem) => !problem.startsWith('Failed to load resource')),
      [],
    );
  });
}

test('the proxy starts from a script of another origin', async (t) => {
  const other = await serve({ isolated: false, headers: { 'Access-Control-Allow-Origin': '*' } });
  t.after(other.close);
  const { page } = await visit(t);
  await prepare(page, { proxy: true }, `${other.url}/dist/dunlin.mjs`);
  assert.deepEqual(await multiply(page), { threads: 2, memories: 0 });
});

test("where workers are forbidden, the page's thread stands in for the proxy", async (t) => {
  const { page } = await visit(t, { headers: { 'Content-Security-Policy': "worker-src 'none'" } });
  await prepare(page, { proxy: true });
  assert.deepEqual(await multiply(page), { threads: 1, memories: 1 });
});

test("a page's own worker can load a URL, use the proxy and cancel a run", async (t) => {
  const script = `
    import * as ort from '/dist/dunlin.mjs';
    import { cancellingChecks } from '/tests/api/cancelling.mjs';
    import { product } from '/tests/api/models.mjs';
    async function work() {
      for (const proxy of [false, true]) {
        Object.assign(ort.env.wasm, { numThreads: 2, proxy });
        await product().expectRight(await ort.InferenceSession.create('model.onnx', { cache: true }));
        for (const check of Object.values(cancellingChecks)) await check(ort);
      }
      return (await ort.modelCache.list()).length;
    }
    work().catch(String).then(postMessage);`;
  const routes = { '/own/worker.mjs': script, '/own/model.onnx': faultyFile(product().bytes).serve };
  const { page } = await visit(t, { routes });
  const answer = () =>
    new Promise((settle) => {
      const worker = new Worker('/own/worker.mjs', { type: 'module' });
      worker.onmessage = worker.onerror = (event) => settle(event.data ?? event.message);
    });
  assert.equal(await page.evaluate(answer), 1);
});
