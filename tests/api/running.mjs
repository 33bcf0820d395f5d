import { expectEqual, expectError } from '../support/expect.mjs';
import { bytesOf, model, node, typeCode } from '../support/onnx.mjs';
import { ADDER_FEEDS, adder, caster, expectAdds, floats, negator, noise, product } from './models.mjs';

/** The numbers 1, 0, 2 (or as near as the type allows), as JavaScript stores each type. */
const STORED = {
  float32: Float32Array.of(1, 0, 2),
  float64: Float64Array.of(1, 0, 2),
  float16: Uint16Array.of(0x3c00, 0, 0x4000),
  bfloat16: Uint16Array.of(0x3f80, 0, 0x4000),
  float8e4m3fn: Uint8Array.of(0x38, 0, 0x40),
  int8: Int8Array.of(1, 0, 2),
  uint8: Uint8Array.of(1, 0, 2),
  int16: Int16Array.of(1, 0, 2),
  uint16: Uint16Array.of(1, 0, 2),
  int32: Int32Array.of(1, 0, 2),
  uint32: Uint32Array.of(1, 0, 2),
  int64: BigInt64Array.of(1n, 0n, 2n),
  uint64: BigUint64Array.of(1n, 0n, 2n),
  uint4: Uint8Array.of(0x01, 0x02),
};

async function cast({ InferenceSession }, x, to) {
  const session = await InferenceSession.create(caster(x.type, to, typeCode(to)));
  return (await session.run({ x })).y;
}

export const runningChecks = {
  async 'returns a plain object of tensors that own their data'({ InferenceSession, Tensor }) {
    const session = await InferenceSession.create(adder());
    const x = new Tensor('float32', [1, 2, 3], [1, 3]);
    const first = await session.run({ x });
    x.data.set([4, 5, 6]);
    const second = await session.run({ x });
    await session.release();
    expectEqual([Object.getPrototypeOf(first) === Object.prototype, Object.keys(first)], [true, ['sum', 'negated']]);
    expectEqual([first.sum instanceof Tensor, first.sum.data.buffer instanceof ArrayBuffer], [true, true]);
    expectEqual([first.sum.type, first.sum.dims, first.sum.data], ['float32', [1, 3], [11, 22, 33]]);
    expectEqual(second.sum.data, [14, 25, 36]);
  },

  async 'multiplies matrices of changing sizes, empty ones too'({ InferenceSession }) {
    const { bytes, expectRight } = product();
    const session = await InferenceSession.create(bytes);
    for (const rows of [67, 1, 130, 67]) await expectRight(session, rows);
    const { y } = await session.run({ x: floats([0, 515], []) });
    expectEqual([y.dims, y.data], [[0, 301], []]);
  },

  async 'carries every type in and out'(ort) {
    for (const [type, data] of Object.entries(STORED)) {
      expectEqual([type, (await cast(ort, { type, dims: [3], data }, 'float32')).data], [type, [1, 0, 2]]);
      const y = await cast(ort, floats([3], [1, 0, 2]), type);
      expectEqual([y.type, y.dims, bytesOf(y.data)], [type, [3], bytesOf(data)]);
    }
    expectEqual((await cast(ort, floats([3], [1, 0, 2]), 'bool')).data, [1, 0, 1]);
    expectEqual((await cast(ort, new ort.Tensor([true, false]), 'int32')).data, [1, 0]);
    expectEqual((await cast(ort, new ort.Tensor('float16', STORED.float16), 'float32')).data, [1, 0, 2]);
    expectEqual((await cast(ort, new ort.Tensor('int64', [2n ** 53n + 1n]), 'uint64')).data, [2n ** 53n + 1n]);
  },

  async 'packs signed 4-bit integers, low half first'(ort) {
    const packed = Uint8Array.of(0x78, 0x0f, 0x0d);
    expectEqual((await cast(ort, new ort.Tensor('int4', packed, [5]), 'int32')).data, [-8, 7, -1, 0, -3]);
    expectEqual((await cast(ort, floats([5], [-8, 7, -1, 0, -3]), 'int4')).data, packed);
  },

  async 'takes [1] for a declared scalar'({ InferenceSession }) {
    const nodes = [node('Neg', ['x'], ['y'])];
    const session = await InferenceSession.create(
      model({ inputs: { x: ['float32', []] }, outputs: { y: ['float32'] }, nodes }),
    );
    for (const dims of [[], [1]]) {
      const { y } = await session.run({ x: floats(dims, [5]) });
      expectEqual([y.dims, y.data], [dims, [-5]]);
    }
  },

  async 'treats an input with an initializer as optional'({ InferenceSession }) {
    const session = await InferenceSession.create(adder({ inputs: { bias: ['float32', [3]] } }));
    expectEqual(session.inputNames, ['x']);
    await expectAdds(session);
    expectEqual((await session.run({ ...ADDER_FEEDS, bias: floats([3], [1, 1, 1]) })).sum.data, [2, 3, 4]);
    await expectAdds(session);
  },

  async 'keeps the initializers of the inputs that are not fed'({ InferenceSession }) {
    const names = Array.from({ length: 70 }, (_, i) => `w${i}`);
    const each = (value) => Object.fromEntries(names.map((name) => [name, value]));
    const graph = { inputs: each(['float32', [1]]), outputs: { y: ['float32'] }, nodes: [node('Sum', names, ['y'])] };
    const session = await InferenceSession.create(model({ ...graph, weights: each(floats([1], [1])) }));
    for (const fed of [['w2'], ['w66'], [], ['w2', 'w66', 'w69'], ['w3']]) {
      const feeds = Object.fromEntries(fed.map((name) => [name, floats([1], [101])]));
      expectEqual((await session.run(feeds)).y.data, [70 + 100 * fed.length]);
    }
  },

  async 'returns only the outputs fetched'({ InferenceSession }) {
    const session = await InferenceSession.create(adder());
    for (const fetches of [['negated'], { negated: null }]) {
      const outputs = await session.run(ADDER_FEEDS, fetches, { tag: 'run' });
      expectEqual([Object.keys(outputs), outputs.negated.data], [['negated'], [-1, -2, -3]]);
    }
    await expectError(session.run(ADDER_FEEDS, ['total']), /no output "total"/, /"sum"/);
    await expectError(session.run(ADDER_FEEDS, []), /empty/);
  },

  async 'takes names that every JavaScript object has'({ InferenceSession, Tensor }) {
    const names = ['__proto__', 'constructor', 'then', 'toString'];
    for (const [i, input] of names.entries()) {
      const output = names.at(i - 1);
      const session = await InferenceSession.create(negator([input], [output]), {
        freeDimensionOverrides: { [output]: 5 },
      });
      expectEqual(session.inputMetadata[0].shape, [input]);
      for (const fetches of [undefined, [output], { [output]: null }, { [output]: new Tensor('float32', [0]) }]) {
        const outputs = await session.run({ [input]: floats([1], [3]) }, fetches);
        expectEqual([Object.keys(outputs), outputs[output].data], [[output], [-3]]);
      }
      await expectError(session.run({}), new RegExp(`"${input}"`));
      await session.release();
    }
  },

  async 'fills a preallocated output'({ InferenceSession, Tensor }) {
    const session = await InferenceSession.create(adder());
    const sum = new Tensor('float32', new Float32Array(3), [1, 3]);
    const outputs = await session.run(ADDER_FEEDS, { sum, negated: null });
    expectEqual([outputs.sum === sum, sum.data, outputs.negated.data], [true, [11, 22, 33], [-1, -2, -3]]);
    await expectError(session.run(ADDER_FEEDS, { sum: sum.reshape([3]) }), /"sum"/, /\[1,3\]/, /\[3\]/);
    await expectError(session.run(ADDER_FEEDS, { sum: new Tensor('int32', [0, 0, 0], [1, 3]) }), /"sum"/, /int32/);
  },

  async 'stays right as the memory grows'({ InferenceSession }) {
    const session = await InferenceSession.create(adder());
    const before = (await session.handler.inspect()).memoryBytes;
    const x = noise([Math.ceil(before / 12), 3], 7);
    const { negated } = await session.run({ x }, ['negated']);
    expectEqual((await session.handler.inspect()).memoryBytes > before, true);
    const firstWrong = x.data.findIndex((value, i) => negated.data[i] !== -value);
    expectEqual(firstWrong, -1);
    await expectAdds(session);
  },
};
