import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { findCases, inChromium, rotatingShare, runSuites, SUITES } from '../conformance/suite.mjs';
import { useChromium } from '../support/browser.mjs';
import { checks } from '../webgl/checks.mjs';

const visit = useChromium({ before, after });

// biome-ignore format: a list
const WEBDNN_OPERATORS = [
  'Add', 'BatchNormalization', 'Concat', 'Conv', 'Flatten', 'Gemm', 'GlobalAveragePool', 'LeakyRelu', 'MaxPool', 'Pad',
  'Pow', 'ReduceSum', 'Reshape', 'Softmax', 'Split', 'Sqrt', 'Squeeze', 'Sum',
];
const OLD_FILES =
  /old_(pytorch_mnist|arithmetic_at_axis_1|batch_norm_bare|maps_in_opset_1|pad_reflect_pads|reductions|reshapes|softmax_opset_1|split_and_concat|windows_two_pads)$/;

test('WebGL', async (t) => {
  const { page } = await visit(t);
  const run = async (name) => (await import('/tests/webgl/checks.mjs')).checks[name](await import('/dist/dunlin.mjs'));
  for (const name of Object.keys(checks)) await t.test(name, () => page.evaluate(run, name));
  assert.deepEqual(page.problems, []);
});

test('cases on WebGL', async (t) => {
  const host = await inChromium({ provider: 'webgl' });
  t.after(host.close);

  await t.test("WebDNN's operators and the MNIST network run wholly in it", async () => {
    const cases = findCases('faults').filter(({ name }) => OLD_FILES.test(name));
    const files = cases.map(({ folder }) => readFileSync(`${folder}/model.onnx`, 'latin1')).join();
    // Field 4 of a node is its operator.
    const missing = WEBDNN_OPERATORS.filter((name) => !files.includes(`"${String.fromCharCode(name.length)}${name}`));
    assert.deepEqual(missing, []);
    for (const testCase of cases) {
      const { kind, message, onCpu } = await host.run(testCase);
      assert.deepEqual([kind, onCpu], ['matched', []], `${testCase.name}: ${message ?? onCpu}`);
    }
  });

  await t.test('a sample of every suite passes', async () => {
    assert.deepEqual(await runSuites(host, SUITES, rotatingShare(80)), []);
  });
});
