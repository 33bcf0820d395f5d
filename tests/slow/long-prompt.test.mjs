// At the default limits the logits of neither prompt would fit a buffer, nor would the scores of a whole one.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { generate, InferenceSession } from 'dunlin';
import { take } from '../generation/decoding.mjs';
import { oneLayerDecoder, promptOf } from '../generation/llamas.mjs';
import { nodeGpu } from '../support/gpu.mjs';

async function expectOnGpu(t, length) {
  const file = oneLayerDecoder({ vocabulary: 152_000, heads: 32, groups: 8, size: 4, maxLength: 8200 });
  const device = await (await (await nodeGpu()).requestAdapter()).requestDevice();
  assert.equal(device.limits.maxStorageBufferBindingSize, 128 << 20);
  const gpu = await InferenceSession.create(file, { executionProviders: [{ name: 'webgpu', device }] });
  const cpu = await InferenceSession.create(file);
  t.after(() => Promise.all([gpu.release(), cpu.release()]));
  const continued = (session) => take(generate(session, promptOf(length, 152_000)), 3);
  assert.deepEqual(await continued(gpu), await continued(cpu));
  assert.deepEqual(
    gpu.placement().filter(({ device }) => device === 'cpu'),
    [],
  );
}

const skip = process.env.DUNLIN_GPU !== 'real' && 'it takes minutes on a software renderer';
test('1,100 tokens, 32 heads and a vocabulary of 152,000 stay on the GPU', (t) => expectOnGpu(t, 1100));
test('so do 8,192 tokens', { skip }, (t) => expectOnGpu(t, 8192));
