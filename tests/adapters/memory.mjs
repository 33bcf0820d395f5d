// A stack of large layers with one adapter at the bottom, so that a gradient passes back through all the weights.
import assert from 'node:assert/strict';
import * as dunlin from 'dunlin';
import { model, node } from '../support/onnx.mjs';
import { countOf, shares } from '../training/samples.mjs';
import { open } from './peft.mjs';

const [LAYERS, WIDTH, BLOCK] = [8, 512, 32];
const EXPANDED_BYTES = LAYERS * WIDTH * WIDTH * 4;

const SHARES = shares(1021, 1);

function filled(type, Elements, dims, elementOf) {
  const pattern = Elements.from(SHARES, elementOf);
  return { type, dims, data: new Elements(countOf(dims)).map((_, i) => pattern[i % pattern.length]) };
}

const scales = (dims) => filled('float32', Float32Array, dims, () => 1 / 1024);
const integers = () => filled('int8', Int8Array, [WIDTH, WIDTH], (share) => 200 * share - 100);

/** Each gives a layer's weights and nodes, from the names of its weights, its input and its output. */
export const STORAGES = {
  '4-bit': (w, x, y) => [
    {
      [w]: filled('uint8', Uint8Array, [WIDTH, WIDTH / BLOCK, BLOCK / 2], (share) => 256 * share),
      [`${w}s`]: scales([(WIDTH * WIDTH) / BLOCK]),
    },
    node('com.microsoft.MatMulNBits', [x, w, `${w}s`], [y], { K: WIDTH, N: WIDTH, bits: 4, block_size: BLOCK }),
  ],
  'dynamic int8': (w, x, y) => [
    { [w]: integers(), [`${w}s`]: scales([]) },
    node('com.microsoft.DynamicQuantizeMatMul', [x, w, `${w}s`], [y]),
  ],
  'dequantised int8': (w, x, y) => [
    { [`${w}q`]: integers(), [`${w}s`]: scales([]) },
    node('DequantizeLinear', [`${w}q`, `${w}s`], [w]),
    node('MatMul', [x, w], [y]),
  ],
  float16: (w, x, y) => [
    { [w]: filled('float16', Uint16Array, [WIDTH, WIDTH], (share) => (share < 0.5 ? 0x2c00 : 0xac00)) },
    node('Cast', [x], [`${x}h`], { to: 10 }),
    node('MatMul', [`${x}h`, w], [`${y}p`]),
    node('Cast', [`${y}p`], [y], { to: 1 }),
  ],
};

function stackOf(storage) {
  const layers = Array.from({ length: LAYERS }, (_, i) => STORAGES[storage](`layer${i}.weight`, `x${i}`, `x${i + 1}`));
  return model({
    inputs: { x0: ['float32', [8, WIDTH]] },
    outputs: { [`x${LAYERS}`]: ['float32'] },
    weights: Object.assign({}, ...layers.map(([weights]) => weights)),
    nodes: layers.flatMap(([, ...nodes]) => nodes),
  });
}

/** Gives the norm of the gradient. */
export async function checkMemory(t, storage, provider) {
  const [file, x0] = [stackOf(storage), filled('float32', Float32Array, [8, WIDTH], Number)];
  const kind = provider === 'wasm' ? 'cpuBytes' : 'gpuBytes';
  const before = (await dunlin.memoryUsage())[kind];
  const options = { loss: 'mse', lora: { rank: 2, targets: ['layer0'] }, executionProviders: [provider] };
  const trainer = await open(t, dunlin.Trainer, file, options);
  const { gradientNorm } = await trainer.step({ x0 }, { target: x0 });
  const extra = (await dunlin.memoryUsage())[kind] - before - file.length;
  t.diagnostic(`${extra} bytes beside the file's ${file.length}; expanded, the weights take ${EXPANDED_BYTES}`);
  assert.ok(gradientNorm > 0 && extra < EXPANDED_BYTES / 2);
  return gradientNorm;
}
