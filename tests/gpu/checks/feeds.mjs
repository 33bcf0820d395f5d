// A call sees a GPU feed as it was at the call, whatever is written there afterwards.
import { adder, floats } from '../../api/models.mjs';
import { expectClose, expectEqual } from '../../support/expect.mjs';
import { model, node } from '../../support/onnx.mjs';
import { USAGE } from './rig.mjs';

const FLOATS = ['float32'];

/** `during(value, call)` has `x` filled with a value only while the call is being made. */
function rewritten(rig, x) {
  const fill = (value) => rig.device.queue.writeBuffer(x.gpuBuffer, 0, new Float32Array(x.size).fill(value));
  return (value, call) => {
    fill(value);
    const result = call();
    fill(-99);
    return result;
  };
}

const writable = (rig, dims) =>
  rig.upload(floats(dims, Array(dims.reduce((a, b) => a * b)).fill(0)), USAGE.storage | USAGE.copyTarget);

export const feedChecks = {
  async 'reads a GPU feed at the call, in a first run and a warm one, which copies nothing'(rig) {
    const [session, x] = [await rig.open(adder()), writable(rig, [1, 3])];
    const during = rewritten(rig, x);
    for (let i = 1; i < 5; i++) {
      const calls = await rig.count(async () => {
        expectEqual((await during(i, () => session.run({ x }))).negated.data, [-i, -i, -i]);
      });
      if (i > 2) expectEqual(calls, { submit: 1 });
    }
  },

  async "reads a GPU feed at the call in overlapping runs, also if it is another run's output"(rig) {
    const session = await rig.open(adder());
    const maker = await rig.open(adder(), { preferredOutputLocation: 'gpu-buffer' });
    const { sum } = await maker.run({ x: floats([1, 3], [0, 0, 0]) }, ['sum']);
    for (const x of [writable(rig, [1, 3]), sum]) {
      const runs = [1, 2, 3].map((i) => rewritten(rig, x)(i, () => session.run({ x })));
      expectEqual(
        (await Promise.all(runs)).map(({ negated }) => negated.data[0]),
        [-1, -2, -3],
      );
    }
  },

  async 'reads a GPU feed at the call in a later segment'(rig) {
    const nodes = [
      node('NonZero', ['x'], ['places']),
      node('Transpose', ['places'], ['indices']),
      node('GatherND', ['x', 'indices'], ['y']),
    ];
    const session = await rig.open(model({ inputs: { x: FLOATS }, outputs: { y: FLOATS }, nodes }));
    const x = writable(rig, [3]);
    for (const i of [1, 2, 3]) expectEqual((await rewritten(rig, x)(i, () => session.run({ x }))).y.data, [i, i, i]);
  },

  async 'feeds a run what the waiting runs before it write into a buffer'(rig) {
    const [session, x] = [await rig.open(adder()), writable(rig, [1, 3])];
    const runs = [1, 2, 3].map(() => session.run({ x }, { sum: x }));
    expectEqual((await session.run({ x })).sum.data, [40, 80, 120]);
    await Promise.all(runs);
  },

  async "reads generate's GPU feeds when the first token is asked for"(rig, { generate }) {
    const bytes = model({
      inputs: { input_ids: ['int64', [1, 'length']], slope: ['float32', [1, 1, 3]] },
      outputs: { logits: ['float32', [1, 'length', 3]] },
      weights: { table: floats([3, 3], [0, 1, 2, 0, 1, 2, 0, 1, 2]) },
      nodes: [node('Gather', ['table', 'input_ids'], ['rows']), node('Mul', ['rows', 'slope'], ['logits'])],
    });
    const slope = writable(rig, [1, 1, 3]);
    const tokens = generate(await rig.open(bytes), [1], { feeds: { slope }, maxTokens: 3 });
    const seen = [(await rewritten(rig, slope)(1, () => tokens.next())).value];
    for await (const token of tokens) seen.push(token);
    expectEqual(seen, [2, 2, 2]);
  },

  async "reads a trainer's GPU batch and target at the call"(rig, { Trainer }) {
    const executionProviders = [{ name: 'webgpu', device: rig.device }];
    const optimizer = { name: 'sgd', learningRate: 0 };
    const trainer = await Trainer.create(adder(), { executionProviders, loss: 'mse', optimizer });
    const [x, target] = [writable(rig, [1, 3]), writable(rig, [1, 3])];
    const steps = [1, 2].map((i) =>
      rewritten(rig, x)(i, () => rewritten(rig, target)(20 + i, () => trainer.step({ x }, { target }))),
    );
    const losses = (await Promise.all(steps)).map(({ loss }) => loss);
    await trainer.release();
    expectClose(losses, [200 / 3, 200 / 3]);
  },
};
