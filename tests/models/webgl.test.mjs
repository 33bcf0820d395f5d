// The benchmark's networks on WebGL. SwiftShader is slow, so each runs once.
import assert from 'node:assert/strict';
import { basename } from 'node:path';
import { after, before, test } from 'node:test';
import { findCases } from '../conformance/suite.mjs';
import { useChromium } from '../support/browser.mjs';

const visit = useChromium({ before, after });

/** With their convolutions, where the draws are limited by those. */
const NETWORKS = { 'mobilenet-v1': 27, 'mobilenet-v2': 52, 'resnet-50': 53, 'unet-300': undefined, minilm: undefined };

async function runOnce({ folder, dataSets: [{ inputs, outputs }], tolerance }) {
  const ort = await import('/dist/dunlin.mjs');
  const { fetchBytes, readTensors } = await import('/tests/conformance/case.mjs');
  const { drawsOf, reasonsForCpu } = await import('/tests/webgl/spy.mjs');
  const { check } = await import('/bench/timing.mjs');
  const session = await ort.InferenceSession.create(`/${folder}/model.onnx`, { executionProviders: ['webgl'] });
  const [feeds, expected] = await Promise.all([inputs, outputs].map((paths) => readTensors(ort, paths, fetchBytes)));
  const draws = await drawsOf(async () => check(await session.run(feeds), expected, tolerance));
  return { draws, onCpu: reasonsForCpu(session) };
}

for (const [name, convolutions] of Object.entries(NETWORKS)) {
  test(`${name} runs wholly in WebGL`, async (t) => {
    const { page } = await visit(t);
    const workload = findCases('.cache/workloads').find((found) => basename(found.name) === name);
    const { draws, onCpu } = await page.evaluate(runOnce, workload);
    t.diagnostic(`${draws} draws`);
    assert.deepEqual(onCpu, []);
    if (convolutions) assert.ok(draws >= convolutions && draws <= convolutions + 5, `${draws} draws`);
  });
}
