// The package as it ships: entry points, size, and behaviour in a process of its own.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { adder, expectAdds } from '../api/models.mjs';
import { shell } from '../support/shell.mjs';

const MAX_DOWNLOAD_BYTES = 400_000;
const WASM_FILES = readdirSync('dist').filter((name) => /^dunlin-(?!training|webgl|webgpu).*\.wasm$/.test(name));
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Runs a model in a new process, which must end by itself although it releases nothing. */
function runAlone(settings) {
  const script = `
    import { env, InferenceSession } from 'dunlin';
    import { product } from './tests/api/models.mjs';
    ${settings};
    const { bytes, expectRight } = product();
    const session = await InferenceSession.create(bytes);
    await expectRight(session);
    const { build, threads } = session.handler.inspect();
    console.log(build, threads, env.wasm.numThreads);`;
  const options = { encoding: 'utf8', timeout: 60_000 };
  return execFileSync(process.execPath, ['--input-type=module', '-e', script], options).trim();
}

test('every entry point works by import and by require', async () => {
  for (const path of ['', '/wasm', '/webgpu', '/webgl', '/all', '/jspi']) {
    for (const entry of [await import(`dunlin${path}`), createRequire(import.meta.url)(`dunlin${path}`)]) {
      assert.deepEqual(Object.keys(entry).sort(), [
        'GenerationContext',
        'InferenceSession',
        'Tensor',
        'Trainer',
        'default',
        'env',
        'generate',
        'listBackends',
        'memoryUsage',
        'modelCache',
      ]);
      assert.equal(entry.default.Tensor, entry.Tensor);
      await expectAdds(await entry.default.InferenceSession.create(adder()));
    }
  }
});

test('a program that uses the types of onnxruntime-web compiles, and reads no internal declarations', () => {
  const read = shell(
    'node_modules/.bin/tsc --ignoreConfig --noEmit --strict --module nodenext --listFiles tests/api/types.mts',
  );
  assert.match(read, /dist.types.session.session\.d\.ts/);
  // Those name WebGPU's types, which TypeScript 5 lacks.
  assert.doesNotMatch(read, /dist.types.(gpu|webgl|wasm|host|proxy)\b/);
});

test('the package and the C header give one version', async () => {
  assert.equal((await import('dunlin')).env.versions.dunlin, version);
  assert.ok(readFileSync('include/dunlin.h', 'utf8').includes(`#define DN_VERSION "${version}"`));
});

test('idle workers let Node end, and the thread count is rounded down', () => {
  assert.equal(runAlone("Object.assign(env.wasm, { numThreads: 2.5, simd: 'fixed' })"), 'simd-threads 2 2');
  assert.equal(runAlone("Object.assign(env.wasm, { numThreads: 0.5, simd: 'fixed' })"), 'simd 1 1');
});

test('a slow worker is waited for if initTimeout is 0, as in onnxruntime-web, or endless', () => {
  const hurry = 'const later = setTimeout; globalThis.setTimeout = (call, _, ...rest) => later(call, 0, ...rest)';
  const within = (limit) => runAlone(`${hurry}; Object.assign(env.wasm, { numThreads: 2, initTimeout: ${limit} })`);
  for (const limit of [0, Infinity]) assert.match(within(limit), /threads 2 2$/);
});

test('too many threads are cut down', () => {
  const threads = Number(runAlone('env.wasm.numThreads = 1000').split(' ')[1]);
  assert.ok(threads >= 2 && threads <= 64, `${threads} threads`);
});

test("onnxruntime's binaries are ignored", () => {
  const settings = "{ wasmPaths: '/absent/', wasmBinary: new Uint8Array(8), numThreads: 1, simd: 'fixed' }";
  assert.equal(runAlone(`Object.assign(env.wasm, ${settings})`), 'simd 1 1');
});

test('a page downloads at most 400 kB, gzipped', (t) => {
  const gzipped = (name) => gzipSync(readFileSync(`dist/${name}`)).length;
  assert.equal(WASM_FILES.length, 5);
  for (const wasm of WASM_FILES) {
    const engine = Math.max(gzipped('dunlin.mjs'), gzipped('dunlin.js')) + gzipped('dunlin-worker.js') + gzipped(wasm);
    // The proxy serves only sessions on wasm.
    const extras = ['dunlin-proxy.js', wasm.includes('threads') ? 'dunlin-webgpu-threads.wasm' : 'dunlin-webgpu.wasm'];
    for (const extra of extras) {
      const total = engine + gzipped(extra);
      t.diagnostic(`${wasm}: ${total} bytes with the scripts and ${extra}`);
      assert.ok(total <= MAX_DOWNLOAD_BYTES, `${wasm}, the scripts and ${extra} take ${total} bytes`);
    }
  }
});

test('the modules import nothing from WASI', () => {
  for (const wasm of WASM_FILES) assert.ok(!readFileSync(`dist/${wasm}`).includes('wasi_snapshot'), wasm);
});
