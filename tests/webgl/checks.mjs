// Checks of what is particular to WebGL. Each takes the package, and runs in a page.
import { ADDER_FEEDS, adder, expectAdds, floats, noise, product } from '../api/models.mjs';
import { SQUARE, zeros } from '../gpu/checks/long-runs.mjs';
import { expectQuotients } from '../gpu/checks/quotients.mjs';
import { expectClose, expectEqual, expectError } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { callsOf, drawsOf, reasonsForCpu } from './spy.mjs';

const open = (ort, bytes, provider = 'webgl') => ort.InferenceSession.create(bytes, { executionProviders: [provider] });
const longs = (dims, data) => ({ type: 'int64', dims, data: BigInt64Array.from(data, BigInt) });
const numbers = ({ data }) => Array.from(data, Number);
const FLOAT = ['float32'];

/** Each set of feeds must give what it does on wasm. Resolves to the reasons for which kernels left the GPU. */
async function compare(ort, description, ...feedSets) {
  const bytes = model(description);
  const [session, reference] = [await open(ort, bytes), await open(ort, bytes, 'wasm')];
  for (const feeds of feedSets) {
    const [outputs, expected] = [await session.run(feeds), await reference.run(feeds)];
    for (const name in expected) {
      expectEqual(outputs[name].dims, expected[name].dims);
      if (expected[name].type === 'float32') expectClose(outputs[name].data, expected[name].data);
      else expectEqual(outputs[name].data, expected[name].data);
    }
  }
  const reasons = reasonsForCpu(session);
  await Promise.all([session.release(), reference.release()]);
  return [...new Set(reasons)];
}

const GATHER = model({
  inputs: { ids: ['int64'] },
  outputs: { y: FLOAT },
  weights: { table: floats([3], [10, 20, 30]) },
  nodes: [node('Gather', ['table', 'ids'], ['y'])],
});

export const checks = {
  async 'draws a huge product in bands, and flushes between them'(ort) {
    const session = await open(ort, SQUARE);
    // The draws are left out, as they would take minutes.
    const { prototype } = WebGL2RenderingContext;
    const draw = prototype.drawArraysInstanced;
    prototype.drawArraysInstanced = () => {};
    const calls = await callsOf(['viewport', 'flush'], () => session.run({ x: zeros(2048) })).finally(() => {
      prototype.drawArraysInstanced = draw;
    });
    let row = 0;
    for (let i = 0; i < calls.length; i += 2) {
      const [name, x, y, width, height] = calls[i];
      expectEqual([name, x, y, width, height <= 64, calls[i + 1]], ['viewport', 0, row, 2048, true, ['flush']]);
      row += height;
    }
    expectEqual(row, 512);
    await session.release();
  },

  // Only that driver gives the wrong places, so the shaders' text is checked too.
  async "finds a texel's word by its index, which NVIDIA's driver gets right"(ort) {
    const window = { kernel_shape: [2, 2], strides: [2, 2], storage_order: 1 };
    const nodes = [node('MaxPool', ['x'], ['y', 'places'], window)];
    const session = await open(ort, model({ inputs: { x: FLOAT }, outputs: { y: FLOAT, places: ['int64'] }, nodes }));
    const x = floats([1, 1, 5, 5], Array(25).keys());
    const calls = await callsOf(['shaderSource'], async () =>
      expectEqual(numbers((await session.run({ x })).places), [6, 16, 8, 18]),
    );
    const fragments = calls.map(([, , text]) => text).filter((text) => text.includes('texelFetch'));
    const choosesWord = (text) => /\? \w+\.x : \w+\.y/.test(text);
    expectEqual([fragments.length > 0, fragments.some(choosesWord)], [true, false]);
    await session.release();
  },

  async 'takes tensors that are wider than any texture'(ort) {
    const { bytes, expectRight } = product(3, 140_001);
    const session = await open(ort, bytes);
    await expectRight(session, 2);
    expectEqual(reasonsForCpu(session), []);
    await session.release();
  },

  async 'reduces rows of any length, as they grow'(ort) {
    const description = {
      inputs: { x: FLOAT },
      outputs: { odds: FLOAT, best: ['int64'], total: FLOAT },
      nodes: [
        node('Softmax', ['x'], ['odds']),
        node('ArgMax', ['x'], ['best'], { axis: 1 }),
        node('ReduceL1', ['x'], ['total']),
      ],
    };
    const feeds = [7, 9, 2049, 40_000].map((length) => ({ x: noise([3, length], length) }));
    expectEqual(await compare(ort, description, ...feeds), []);
  },

  async 'tells apart shaders that differ only in the buffers that they leave unread'(ort) {
    const description = {
      inputs: { a: FLOAT, b: FLOAT, bias: FLOAT },
      outputs: { plain: FLOAT, biased: FLOAT },
      nodes: [
        node('ReduceSum', ['a'], ['plain']),
        node('ReduceSum', ['b'], ['sum']),
        node('Add', ['sum', 'bias'], ['biased']),
      ],
    };
    expectEqual(await compare(ort, description, { a: noise([5000], 1), b: noise([5000], 2), bias: noise([1], 3) }), []);
  },

  async 'keeps all of an int64 through a long sum'(ort) {
    const description = {
      inputs: { x: ['int64'] },
      outputs: { y: ['int64'] },
      nodes: [node('ReduceSum', ['x'], ['y'])],
    };
    const x = longs(
      [5000],
      Array.from({ length: 5000 }, (_, i) => 2 ** 50 + i),
    );
    expectEqual(await compare(ort, description, { x }), []);
  },

  'divides extreme and negative numbers': (ort) => expectQuotients((bytes) => open(ort, bytes)),

  async 'writes the parts of a concat that share texels'(ort) {
    const description = {
      inputs: { a: FLOAT, b: FLOAT },
      outputs: { y: FLOAT },
      nodes: [node('Neg', ['a'], ['c']), node('Concat', ['c', 'b', 'a'], ['y'], { axis: 1 })],
    };
    expectEqual(await compare(ort, description, { a: noise([3001, 3], 1), b: noise([3001, 2], 2) }), []);
  },

  async 'leaves a sort to the CPU, and says why'(ort) {
    const description = {
      inputs: { x: FLOAT },
      outputs: { y: FLOAT, places: ['int64'] },
      weights: { k: longs([1], [5]) },
      nodes: [node('Tanh', ['x'], ['t']), node('TopK', ['t', 'k'], ['top', 'places']), node('Neg', ['top'], ['y'])],
    };
    expectEqual(await compare(ort, description, { x: noise([2, 50], 1) }), ['a fragment shader cannot sort']);
  },

  async 'reports one bad index among many, and goes on'(ort) {
    const session = await open(ort, GATHER);
    const ids = longs([9001], new Array(9001).fill(-1));
    expectEqual(numbers((await session.run({ ids })).y), new Array(9001).fill(30));
    ids.data[8999] = 2n ** 40n;
    await expectError(session.run({ ids }), /Gather/, /1099511627776/);
    expectEqual(numbers((await session.run({ ids: longs([2], [1, -3]) })).y), [20, 10]);
    await session.release();
  },

  async 'makes no texture or program when warm, and never reads in a way that blocks'(ort) {
    const session = await open(ort, adder());
    await expectAdds(session);
    await expectAdds(session);
    const names = ['createTexture', 'createProgram', 'readPixels', 'fenceSync', 'getBufferSubData', 'finish'];
    const calls = await callsOf(names, () => session.run(ADDER_FEEDS, ['sum']));
    expectEqual(
      calls.map(([name]) => name),
      ['readPixels', 'fenceSync', 'getBufferSubData'],
    );
    expectEqual(calls[0].at(-1), 0); // an offset in a buffer, not an array
    await session.release();
  },

  async 'starts every shader before it asks about one, and frees its textures with the session'(ort) {
    const nodes = [node('Cosh', ['x'], ['a']), node('Asinh', ['x'], ['b'])];
    const names = ['linkProgram', 'getProgramParameter', 'createTexture', 'deleteTexture'];
    const calls = await callsOf(names, () =>
      compare(ort, { inputs: { x: FLOAT }, outputs: { a: FLOAT, b: FLOAT }, nodes }, ADDER_FEEDS),
    );
    const order = calls.map(([name]) => name);
    expectEqual(order.slice(0, 3), ['linkProgram', 'linkProgram', 'getProgramParameter']);
    const count = (name) => order.filter((other) => other === name).length;
    expectEqual([count('createTexture'), count('deleteTexture')], [3, 3]);
  },

  async 'runs sessions at the same time'(ort) {
    const { bytes, expectRight } = product(33, 20);
    const sessions = await Promise.all([bytes, adder(), GATHER].map((each) => open(ort, each)));
    await Promise.all([
      expectRight(sessions[0], 5),
      expectAdds(sessions[1]),
      expectError(sessions[2].run({ ids: longs([1], [3]) }), /Gather/),
      expectRight(sessions[0], 6),
    ]);
    await Promise.all(sessions.map((session) => session.release()));
  },

  async 'reports that the GPU is out of memory, and recovers'(ort) {
    const { bytes, expectRight } = product(33, 20);
    const session = await open(ort, bytes);
    const gl = ort.env.webgl.context;
    // As on a real failure, the textures get no storage.
    const errors = [];
    gl.texStorage2D = () => errors.push(gl.OUT_OF_MEMORY);
    gl.getError = () => errors.pop() ?? WebGL2RenderingContext.prototype.getError.call(gl);
    await expectError(expectRight(session, 5), /out of memory/);
    delete gl.texStorage2D;
    delete gl.getError;
    await expectRight(session, 5);
    await session.release();
  },

  async 'times each kernel where there are timer queries'(ort) {
    const session = await open(ort, adder());
    const { gpu } = session.handler.runner;
    const { timer } = gpu;
    gpu.timer = null;
    await expectError(session.timeGpu(ADDER_FEEDS), /timer queries/);
    // SwiftShader has no clock. A query of whether anything was drawn stands in, and reads as one nanosecond.
    gpu.timer = { TIME_ELAPSED_EXT: gpu.gl.ANY_SAMPLES_PASSED };
    expectEqual(await session.timeGpu(ADDER_FEEDS), 1e-6);
    session.startProfiling();
    expectEqual(await drawsOf(() => expectAdds(session)), 2);
    const { kernels } = session.endProfiling();
    expectEqual(
      kernels.map(({ device, milliseconds }) => [device, milliseconds]),
      [
        ['gpu', 1e-6],
        ['gpu', 1e-6],
      ],
    );
    gpu.timer = timer;
    await session.release();
  },

  async 'takes in tiles what is taller than a viewport may be'(ort) {
    const description = { inputs: { x: FLOAT }, outputs: { y: FLOAT }, nodes: [node('Neg', ['x'], ['y'])] };
    const dropContext = () => ort.env.webgl.context?.getExtension('WEBGL_lose_context').loseContext();
    const { prototype } = WebGL2RenderingContext;
    const { getParameter } = prototype;
    dropContext();
    prototype.getParameter = function (name) {
      return name === this.MAX_VIEWPORT_DIMS ? Int32Array.of(2048, 1) : getParameter.call(this, name);
    };
    try {
      expectEqual(await compare(ort, description, { x: noise([8192], 1) }), []);
      expectEqual(await compare(ort, description, { x: noise([8193], 1) }), []);
    } finally {
      prototype.getParameter = getParameter;
      dropContext();
    }
  },

  async 'says that the context was lost, and gives a new session another'(ort) {
    const session = await open(ort, adder());
    await expectAdds(session);
    const gl = ort.env.webgl.context;
    gl.flush = () => gl.getExtension('WEBGL_lose_context').loseContext();
    await expectError(session.run(ADDER_FEEDS), /WebGL context was lost/);
    await expectError(session.run(ADDER_FEEDS), /WebGL context was lost/);
    await session.release();
    const next = await open(ort, adder());
    await expectAdds(next);
    await next.release();
  },
};
