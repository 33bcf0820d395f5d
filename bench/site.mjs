// From an empty browser to MobileNet's first answer, over a slow link: compiled sites beside onnxruntime-web with
// the original file. The pages alternate, and each one's time is its best round.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import { lookup } from 'mrmime';
import { parseSample } from '../tests/conformance/sample.mjs';
import { launchChromium, openPage, serve } from '../tests/support/browser.mjs';
import { commandIn, contentsOf } from '../tests/support/command.mjs';

const WORKLOAD = '.cache/workloads/mobilenet-v2';
const PEER_FILES = ['ort.wasm.min.mjs', 'ort-wasm-simd-threaded.mjs', 'ort-wasm-simd-threaded.wasm'];
const LINK = { offline: false, latency: 20, downloadThroughput: 20e6 / 8, uploadThroughput: 20e6 / 8 };
/** The relative L2 error, against native onnxruntime, past which no time is reported. */
const TOLERANCES = { peer: 1e-4, float32: 1e-4, int8: 0.1 };

const { rounds } = parseArgs({ options: { rounds: { type: 'string', default: '3' } } }).values;
const sample = (role) => parseSample(new Uint8Array(readFileSync(`${WORKLOAD}/test_data_set_0/${role}_0.pb`)));
const [input, expected] = [sample('input'), sample('output')];

/** It preloads its modules, as a site's own page does. The input comes from the benchmark, not over the link. */
const pageThat = (opens, modules) => `<!doctype html><link rel="icon" href="data:,">
  ${modules.map((name) => `<link rel="modulepreload" href="${name}">`).join('')}<script type="module">${opens}
  const feed = new Tensor('float32', new Float32Array(Uint8Array.fromBase64(INPUT).buffer), [${input.dims}]);
  const outputs = await session.run({ ${JSON.stringify(input.name)}: feed });
  globalThis.answer = { ms: performance.now(), data: [...outputs[${JSON.stringify(expected.name)}].data] };</script>`;

function peerSite() {
  const engine = PEER_FILES.map((name) => [name, readFileSync(`node_modules/onnxruntime-web/dist/${name}`)]);
  // The peer would wait for its engine before it asked for the model, so the page asks first.
  const opens = `import { InferenceSession, Tensor } from './${PEER_FILES[0]}';
    const model = fetch('model.onnx').then((response) => response.bytes());
    await InferenceSession.create(new Uint8Array(0)).catch(() => {});
    const session = await InferenceSession.create(await model);`;
  return {
    ...Object.fromEntries(engine),
    'model.onnx': readFileSync(`${WORKLOAD}/model.onnx`),
    'first.html': pageThat(opens, PEER_FILES.slice(0, 2)),
  };
}

function compiledSite(weights) {
  const folder = mkdtempSync(join(tmpdir(), 'dunlin-'));
  commandIn('.').text(`compile ${WORKLOAD}/model.onnx --backend wasm --weights ${weights} --out`, folder);
  const files = contentsOf(folder);
  rmSync(folder, { recursive: true });
  return {
    ...files,
    'first.html': pageThat(
      "import { load, Tensor } from './model.mjs'; const session = await load();",
      Object.keys(files).filter((name) => /(model|dunlin|loader)\.mjs$/.test(name)),
    ),
  };
}

/** As GitHub Pages would: gzipped, and with no isolation, so on one thread. */
async function host(files) {
  const packed = Object.entries(files).map(([name, content]) => [`/${name}`, gzipSync(content)]);
  const send = (path, body) => (_, response) =>
    response
      .writeHead(200, { 'Content-Type': lookup(path) ?? 'application/octet-stream', 'Content-Encoding': 'gzip' })
      .end(body);
  const server = await serve({
    isolated: false,
    routes: Object.fromEntries(packed.map(([path, body]) => [path, send(path, body)])),
  });
  return { ...server, bytesOf: (path) => packed.find(([name]) => name === path)[1].length };
}

async function visit(browser, server, tolerance) {
  const page = await openPage(browser, 'about:blank');
  const network = await page.context().newCDPSession(page);
  await network.send('Network.enable');
  await network.send('Network.emulateNetworkConditions', LINK);
  const { buffer, byteOffset, byteLength } = input.data;
  await page.addInitScript(`globalThis.INPUT = "${Buffer.from(buffer, byteOffset, byteLength).toString('base64')}"`);
  server.requests.length = 0;
  await page.goto(`${server.url}/first.html`);
  const { ms, data } = await (await page.waitForFunction('globalThis.answer', null, { polling: 250 })).jsonValue();
  await page.close();
  const error = Math.hypot(...data.map((value, i) => value - expected.data[i])) / Math.hypot(...expected.data);
  if (!(error < tolerance)) throw new Error(`the answer is off by ${error}`);
  return { ms, error, bytes: server.requests.reduce((sum, path) => sum + server.bytesOf(path), 0) };
}

const servers = {
  peer: await host(peerSite()),
  float32: await host(compiledSite('float32')),
  int8: await host(compiledSite('int8')),
};
const browser = await launchChromium();
const best = {};
try {
  for (let round = 0; round < Number(rounds); round++) {
    for (const [name, server] of Object.entries(servers)) {
      const result = await visit(browser, server, TOLERANCES[name]);
      if (!(best[name]?.ms < result.ms)) best[name] = result;
    }
  }
} finally {
  await Promise.all([browser, ...Object.values(servers)].map((open) => open.close()));
}
console.log('| Page | Download, MB | First answer, ms | Sooner | Error |\n|---|---|---|---|---|');
for (const [name, { bytes, ms, error }] of Object.entries(best)) {
  const cells = [(bytes / 1e6).toFixed(2), ms.toFixed(0), `${(best.peer.ms / ms).toFixed(2)}x`, error.toPrecision(1)];
  console.log(`| ${name === 'peer' ? 'onnxruntime-web' : `Dunlin, ${name}`} | ${cells.join(' | ')} |`);
}
