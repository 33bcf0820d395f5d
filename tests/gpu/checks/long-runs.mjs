// No submit, dispatch or thread has work enough to wake a driver's watchdog.
import { floats, noise } from '../../api/models.mjs';
import { expectEqual } from '../../support/expect.mjs';
import { model, node } from '../../support/onnx.mjs';
import { devicesOf, intercept } from './rig.mjs';

const FLOATS = ['float32'];
const longs = (dims, data) => ({ type: 'int64', dims, data: BigInt64Array.from(data, BigInt) });

/** With x of `size` by `size`, it is size ^ 3 multiply-adds. */
export const SQUARE = model({
  inputs: { x: FLOATS },
  outputs: { y: FLOATS },
  nodes: [node('MatMul', ['x', 'x'], ['y'])],
});
export const zeros = (size) => ({ type: 'float32', dims: [size, size], data: new Float32Array(size * size) });

/** Gives the list that takes each dispatch's count of workgroups. Unless it `computes`, the GPU is spared them. */
function watchDispatches({ device }, computes) {
  const counts = [];
  intercept(device, 'createCommandEncoder', (create) => {
    const encoder = create();
    intercept(encoder, 'beginComputePass', (begin, options) => {
      const pass = begin(options);
      intercept(pass, 'dispatchWorkgroups', (dispatch, x, y) => counts.push(x * y) && computes && dispatch(x, y));
      return pass;
    });
    return encoder;
  });
  return counts;
}

export const longRunChecks = {
  async 'cuts one huge product into many submits, and into fewer once the GPU has proved fast'(rig) {
    const counts = watchDispatches(rig, false);
    const session = await rig.open(SQUARE, { preferredOutputLocation: 'gpu-buffer' });
    const x = rig.upload(zeros(4096));
    const run = () => rig.count(async () => (await session.run({ x })).y.dispose());
    const { submit: first } = await run();
    expectEqual([first >= 8, counts.length >= first - 1], [true, true]);
    // The clock stands still, as it would seem to for a fast card.
    const { now } = performance;
    performance.now = () => 0;
    try {
      await run();
      expectEqual((await run()).submit, 1);
    } finally {
      performance.now = now;
    }
  },

  async 'sorts long rows on the GPU, keeping equal elements in order'(rig, { InferenceSession }) {
    for (const largest of [0, 1]) {
      const bytes = model({
        inputs: { x: FLOATS, k: ['int64'] },
        outputs: { values: FLOATS, places: ['int64'] },
        nodes: [node('TopK', ['x', 'k'], ['values', 'places'], { largest })],
      });
      const [gpu, cpu] = [await rig.open(bytes), await InferenceSession.create(bytes)];
      for (const [rows, length, k] of [
        [3, 16, 16],
        [3, 17, 17],
        [2, 257, 20],
        [2, 4097, 4097],
        [1, 70_001, 300],
      ]) {
        const x = noise([rows, length], length);
        const feeds = { x: { ...x, data: x.data.map((value) => Math.round(500 * value)) }, k: longs([1], [k]) };
        expectEqual((await gpu.run(feeds)).places.data, (await cpu.run(feeds)).places.data);
      }
      expectEqual(devicesOf(gpu), ['gpu']);
      await cpu.release();
    }
  },

  async "makes a long row of a scatter's updates in several dispatches, in order"(rig) {
    const counts = watchDispatches(rig, true);
    const nodes = [node('ScatterElements', ['x', 'places', 'updates'], ['y'])];
    const inputs = { x: FLOATS, places: ['int64'], updates: FLOATS };
    const session = await rig.open(model({ inputs, outputs: { y: FLOATS }, nodes }));
    const numbers = Array.from({ length: 300_000 }, (_, i) => i);
    const places = longs(
      [300_000],
      numbers.map((i) => Math.floor(i / 100_000)),
    );
    const { y } = await session.run({ x: floats([4], [0, 0, 0, 7]), places, updates: floats([300_000], numbers) });
    expectEqual([y.data, counts.length > 7], [[99_999, 199_999, 299_999, 7], true]);
  },
};
