// A model that no one ArrayBuffer or protobuf message could hold streams to WebGPU, at its default limits.
import assert from 'node:assert/strict';
import { freemem } from 'node:os';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import { launchChromium, openPage, serve } from '../support/browser.mjs';
import { WEBGPU_ARGS } from '../support/gpu.mjs';
import { bytesOf, model, node } from '../support/onnx.mjs';

// Twelve tables of 201 MB, each larger than a binding.
const [TABLES, ROWS, COLUMNS] = [12, 768, 1 << 16];
const TABLE_BYTES = 4 * ROWS * COLUMNS;
const tables = Array.from({ length: TABLES }, (_, table) => table);

const BYTES = model({
  inputs: { rows: ['int64'] },
  outputs: Object.fromEntries(tables.map((table) => [`y${table}`, ['float32']])),
  weights: Object.fromEntries(
    tables.map((table) => [
      `w${table}`,
      { type: 'float32', dims: [ROWS, COLUMNS], external: { location: 'tables', offset: table * TABLE_BYTES } },
    ]),
  ),
  nodes: tables.map((table) => node('Gather', [`w${table}`, 'rows'], [`y${table}`])),
});

/** Each row is filled with its number in the file. */
function* everyRow() {
  for (let row = 0; row < TABLES * ROWS; row++) yield bytesOf(new Float32Array(COLUMNS).fill(row));
}

const skip = freemem() < 5e9 && 'it needs 5 GB of free memory';

test('a model of 2.4 GB loads on WebGPU, and takes next to no WebAssembly memory', { skip }, async (t) => {
  const sendTables = (_, response) =>
    pipeline(Readable.from(everyRow()), response.writeHead(200, { 'Content-Length': TABLES * TABLE_BYTES }));
  const server = await serve({ routes: { '/model.onnx': BYTES, '/tables': sendTables } });
  const browser = await launchChromium(WEBGPU_ARGS);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await openPage(browser, server.url);

  const rows = [0, 511, 512, ROWS - 1];
  const { found, open, closed } = await page.evaluate(async (rows) => {
    const ort = await import('/dist/dunlin.mjs');
    ort.env.webgpu.device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const session = await ort.InferenceSession.create('/model.onnx', { executionProviders: ['webgpu'] });
    const outputs = await session.run({ rows: new ort.Tensor('int64', rows) });
    const open = await ort.memoryUsage();
    await session.release();
    const found = Object.values(outputs).map(({ data }) => [...new Set(data)]);
    return { found, open, closed: await ort.memoryUsage() };
  }, rows);

  assert.deepEqual(
    found,
    tables.map((table) => rows.map((row) => table * ROWS + row)),
  );
  t.diagnostic(JSON.stringify(open));
  assert.ok(open.gpuBytes >= TABLES * TABLE_BYTES && open.reservedBytes < 50e6);
  assert.equal(closed.gpuBytes, 0);
  assert.deepEqual(page.problems, []);
});
