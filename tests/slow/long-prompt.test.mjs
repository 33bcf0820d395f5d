// At the default limits, neither this prompt's scores (8 GiB) nor its logits (4.6 GiB) would fit a buffer.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { generate, InferenceSession } from 'dunlin';
import { take } from '../generation/decoding.mjs';
import { oneLayerDecoder, promptOf } from '../generation/llamas.mjs';
import { nodeGpu } from '../support/gpu.mjs';

test('8,192 tokens, 32 heads and a vocabulary of 152,000 stay on the GPU', async (t) => {
  const file = oneLayerDecoder({ vocabulary: 152_000, heads: 32, groups: 8, size: 4, maxLength: 8200 });
  const device = await (await (await nodeGpu()).requestAdapter()).requestDevice();
  assert.equal(device.limits.maxStorageBufferBindingSize, 128 << 20);
  const gpu = await InferenceSession.create(file, { executionProviders: [{ name: 'webgpu', device }] });
  const cpu = await InferenceSession.create(file);
  t.after(() => Promise.all([gpu.release(), cpu.release()]));
  const continued = (session) => take(generate(session, promptOf(8192, 152_000)), 3);
  assert.deepEqual(await continued(gpu), await continued(cpu));
  assert.deepEqual(
    gpu.placement().filter(({ device }) => device === 'cpu'),
    [],
  );
});
