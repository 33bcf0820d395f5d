// Strings, sequences, maps and optionals, as a caller gives and gets them.
import { expectEqual, expectError } from '../support/expect.mjs';
import { model, node, typeCode } from '../support/onnx.mjs';
import { floats } from './models.mjs';

const SHOUT = model({
  inputs: { x: ['string', ['n']] },
  outputs: { y: ['string', ['n']] },
  weights: { mark: { type: 'string', dims: [], data: ['!'] } },
  nodes: [
    node('StringNormalizer', ['x'], ['a'], { case_change_action: 'UPPER' }),
    node('StringConcat', ['a', 'mark'], ['y']),
  ],
});

const ECHO = model({
  inputs: {
    items: [{ sequence: 'float32' }],
    maybe: [{ optional: 'float32' }],
    record: [{ map: ['int64', 'float32'] }],
  },
  outputs: {
    sameItems: [{ sequence: 'float32' }],
    sameMaybe: [{ optional: 'float32' }],
    sameRecord: [{ map: ['int64', 'float32'] }],
  },
  nodes: [
    node('Identity', ['items'], ['sameItems']),
    node('Identity', ['maybe'], ['sameMaybe']),
    node('Identity', ['record'], ['sameRecord']),
  ],
});

const strings = (...data) => ({ type: 'string', dims: [data.length], data });

/** The 32 sizes that a 6-bit float holds, in the order of their codes. */
const sixBitSizes = (fractionBits, bias) =>
  Array.from({ length: 32 }, (_, code) => {
    const [exponent, fraction] = [code >> fractionBits, (code / 2 ** fractionBits) % 1];
    return exponent ? (1 + fraction) * 2 ** (exponent - bias) : fraction * 2 ** (1 - bias);
  });

/** Every code in turn, four to three bytes. */
const ALL_SIX_BIT_CODES = Uint8Array.from({ length: 48 }, (_, i) => {
  const first = 4 * Math.floor(i / 3);
  return (first | ((first + 1) << 6) | ((first + 2) << 12) | ((first + 3) << 18)) >> (8 * (i % 3));
});

export const valueChecks = {
  async 'reads and rounds the 6-bit floats'({ InferenceSession }) {
    for (const [type, sizes] of Object.entries({ float6e2m3: sixBitSizes(3, 1), float6e3m2: sixBitSizes(2, 3) })) {
      const session = await InferenceSession.create(
        model({
          opset: 28,
          inputs: { x: ['float32'] },
          outputs: { all: ['float32'], codes: [type] },
          weights: { w: { type, dims: [64], data: ALL_SIX_BIT_CODES } },
          nodes: [node('Cast', ['w'], ['all'], { to: 1 }), node('Cast', ['x'], ['codes'], { to: typeCode(type) })],
        }),
      );
      const ties = [9, 10].map((code) => (sizes[code] + sizes[code + 1]) / 2);
      const { all, codes } = await session.run({ x: floats([5], [...ties, -sizes[1], 1000, -Infinity]) });
      expectEqual(
        [all.data, codes.type, codes.data],
        [[...sizes, ...sizes.map((size) => -size)], type, [10, 10, 33, 31, 63]],
      );
      await session.release();
    }
  },

  async 'takes and gives strings'({ InferenceSession, Tensor }) {
    const session = await InferenceSession.create(SHOUT);
    expectEqual(session.inputMetadata, [{ name: 'x', isTensor: true, type: 'string', shape: ['n'] }]);
    const [first, second] = await Promise.all(
      [strings('é😀', '', '\ufeffa'), strings('b')].map((x) => session.run({ x })),
    );
    expectEqual([first.y instanceof Tensor, first.y.data, second.y.data], [true, ['É😀!', '!', '\ufeffA!'], ['B!']]);
    const y = new Tensor('string', ['']);
    expectEqual([(await session.run({ x: second.y }, { y })).y === y, y.data], [true, ['B!!']]);
    await expectError(session.run({ x: strings('a', 'b\0') }), /"x"/, /U\+0000/, /element 1/);
    await expectError(session.run({ x: strings(1) }), /"x"/, /array of strings/);
    await expectError(session.run({ x: { ...strings('a'), dims: [2] } }), /length of 2, not 1/);
    await session.release();
  },

  async 'takes and gives arrays, Maps and null'({ InferenceSession, Tensor }) {
    const session = await InferenceSession.create(ECHO);
    expectEqual(
      session.inputMetadata.map(({ isTensor, type }) => `${isTensor} ${type}`),
      ['false sequence', 'true float32', 'false map'],
    );
    const [items, record] = [
      [floats([2], [1, 2]), floats([0], [])],
      new Map([
        [7, 0.5],
        [2n ** 60n, 2],
      ]),
    ];
    const { sameItems, sameMaybe, sameRecord } = await session.run({ items, maybe: null, record });
    expectEqual(
      sameItems.map((item) => [item instanceof Tensor, ...item.data]),
      [[true, 1, 2], [true]],
    );
    expectEqual([sameMaybe === null, sameRecord.get(7n), sameRecord.get(2n ** 60n)], [true, 0.5, 2]);
    const empty = await session.run({ items: [], maybe: items[0], record: new Map() });
    expectEqual([empty.sameItems.length, empty.sameMaybe.data, empty.sameRecord.size], [0, [1, 2], 0]);

    await expectError(session.run({ items: null, record }), /"items" is missing/);
    await expectError(session.run({ items: items[0], record }), /"items" is float32, but the model takes sequence/);
    await expectError(
      session.run({ items: [strings('a')], record }),
      /"items" holds string, but the model takes float32/,
    );
    await expectError(
      session.run({ items, record: new Map([['a', 1]]) }),
      /"record"/,
      /string where the model takes int64/,
    );
    await expectError(session.run({ items, record: items[0] }), /"record"/, /expected a Map/);
    await expectError(
      session.run({ items, record }, { sameItems: new Tensor('float32', [0]) }),
      /"sameItems"/,
      /not a tensor/,
    );
    await session.release();
  },
};

const BLEND = model({
  inputs: { x: ['float32', ['n']] },
  outputs: { y: ['float32'], label: ['string'] },
  nodes: [
    node('Neg', ['x'], ['a']),
    node('com.example.Blend', ['a', '', 'x'], ['b', 'label'], {
      by: { float: 0.5 },
      sizes: [3],
      word: 'é',
      table: floats([1], [9]),
    }),
    node('Abs', ['b'], ['y']),
  ],
  domains: ['com.example'],
});

/** These hold on every back end, but not in the proxy. */
export const suppliedChecks = {
  async "runs a user's own operator"({ InferenceSession, Tensor }) {
    const seen = [];
    const blend = async ([a, absent, x], { by, sizes, word, table }, { name, opset, outputCount }) => {
      seen.push([a instanceof Tensor, absent === undefined, sizes, [...table.data], name, opset, outputCount]);
      await new Promise((resolve) => setTimeout(resolve));
      return [new Tensor(a.data.map((value, i) => value + by * x.data[i])), strings(word)];
    };
    const session = await InferenceSession.create(BLEND, { operators: { 'com.example.Blend': blend } });
    for (const values of [[2, -4], [8], [2, 4, 6]]) {
      const { y, label } = await session.run({ x: floats([values.length], values) });
      expectEqual([y.data, label.data], [values.map((value) => Math.abs(value / 2)), ['é']]);
    }
    expectEqual(seen, Array(3).fill([true, true, [3], [9], 'b', 1, 2]));
    expectEqual(session.placement().find(({ kind }) => kind === 'host').nodes, [{ name: 'b', operator: 'Blend' }]);
    // The model is shared while that session is open.
    await expectError(InferenceSession.create(BLEND), /not supported: com\.example\.Blend/, /`operators`/);
    await session.release();
    await expectError(InferenceSession.create(BLEND), /not supported: com\.example\.Blend/, /`operators`/);
  },

  async 'names the node whose own operator fails, and goes on working'({ InferenceSession }) {
    const x = floats([1], [3]);
    const answers = [
      () => Promise.reject(new Error('no luck')),
      () => x,
      () => [x, null],
      () => [x, 5],
      () => [x, strings('')],
    ];
    const session = await InferenceSession.create(BLEND, {
      operators: { 'com.example.Blend': () => answers.shift()() },
    });
    for (const cause of [
      /no luck/,
      /2 outputs, and its function gave 1/,
      /no tensor .* output 1/,
      /expected a tensor/,
    ]) {
      await expectError(session.run({ x }), /node "b" \(Blend\)/, cause);
    }
    expectEqual((await session.run({ x })).y.data, [3]);
    await session.release();
    await expectError(InferenceSession.create(BLEND, { operators: { 'com.example.Blend': 1 } }), /must be a function/);
  },
};
