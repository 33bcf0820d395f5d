// Decoders with the ports that onnxruntime-genai's builder gives them.
import { floats, noise } from '../api/models.mjs';
import { model, node } from '../support/onnx.mjs';

/** Float16 comes as its bits where there is no Float16Array. Every value here is finite. */
function numbersOf(data) {
  const decode = (bits) => {
    const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
    return (bits >> 15 ? -1 : 1) * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
  };
  return Array.from(data, data instanceof Uint16Array ? decode : Number);
}

/** Zeros, or empty where the port leaves a size open. */
function firstState(ort, { type, shape }) {
  const dims = [1, ...shape.slice(1).map((size) => Number(size) || 0)];
  return new ort.Tensor(
    type,
    new (type === 'float16' ? Uint16Array : Float32Array)(dims.reduce((a, b) => a * b)),
    dims,
  );
}

/** Text has the same positions in time, height and width. */
export function textPositions(ort, start, end) {
  const positions = Array.from({ length: end - start }, (_, i) => start + i);
  return new ort.Tensor('int64', [...positions, ...positions, ...positions], [3, 1, end - start]);
}

/** Yields the `token` and the `logits` of each greedy step, through `run` alone. */
export async function* stepsByHand(ort, session, prompt) {
  const longs = (values) => new ort.Tensor('int64', values, [1, values.length]);
  const pasts = session.inputMetadata.filter(({ name }) => name.startsWith('past'));
  const caches = Object.fromEntries(pasts.map((port) => [port.name, firstState(ort, port)]));
  const hasPositions = session.inputNames.includes('position_ids');
  try {
    for (let [fed, length] = [prompt, prompt.length]; ; length++) {
      const outputs = await session.run({
        input_ids: longs(fed),
        attention_mask: longs(Array(length).fill(1)),
        ...(hasPositions && { position_ids: textPositions(ort, length - fed.length, length) }),
        ...caches,
      });
      for (const { name } of pasts) {
        caches[name].dispose();
        caches[name] = outputs[name.replace(/^past[^.]*/, 'present')];
      }
      const vocabulary = outputs.logits.dims.at(-1);
      const logits = numbersOf((await outputs.logits.getData(true)).slice(-vocabulary));
      fed = [logits.indexOf(logits.reduce((a, b) => Math.max(a, b)))];
      yield { token: fed[0], logits };
    }
  } finally {
    for (const cache of Object.values(caches)) cache.dispose();
  }
}

/** One layer of rotated, grouped attention with random weights, and a 4-bit head. `heads * size` is a multiple of 32. */
export function oneLayerDecoder({ vocabulary, heads, groups, size, maxLength, shortLength }) {
  const width = heads * size;
  const scaled = (dims, seed, scale) =>
    floats(
      dims,
      noise(dims, seed).data.map((value) => value * scale),
    );
  const angle = (i) => Math.floor(i / (size / 2)) * 1000 ** (-(i % (size / 2)) / (size / 2));
  const table = (wave) =>
    floats(
      [maxLength, size / 2],
      Array.from({ length: (maxLength * size) / 2 }, (_, i) => wave(angle(i))),
    );
  const codes = Uint8Array.from(noise([vocabulary, width / 2], 5).data, (value) => 128 * (value + 1));
  const cache = ['float32', ['batch', groups, 'past', size]];
  const giving = (table) => ({ outputs: { table: ['float32'] }, nodes: [node('Identity', [table], ['table'])] });
  // As LongRoPE does, it takes another table for all of a sequence that is longer than `shortLength`.
  const byLength = [
    node('Greater', ['columns', 'limit'], ['long']),
    node('If', ['long'], ['chosen'], { then_branch: giving('sines'), else_branch: giving('cosines') }),
  ];
  const TOKEN_KINDS = 1024; // the embedding repeats, which keeps it small
  return model({
    domains: ['com.microsoft'],
    inputs: {
      input_ids: ['int64', ['batch', 'tokens']],
      attention_mask: ['int64', ['batch', 'total']],
      'past_key_values.0.key': cache,
      'past_key_values.0.value': cache,
    },
    outputs: { logits: ['float32'], 'present.0.key': ['float32'], 'present.0.value': ['float32'] },
    weights: {
      kinds: { type: 'int64', dims: [], data: BigInt64Array.of(BigInt(TOKEN_KINDS)) },
      one: { type: 'int64', dims: [1], data: BigInt64Array.of(1n) },
      limit: { type: 'int64', dims: [1], data: BigInt64Array.of(BigInt(shortLength ?? 0)) },
      embedding: noise([TOKEN_KINDS, width], 1),
      projection: scaled([width, width + 2 * groups * size], 2, 8 / Math.sqrt(width)),
      cosines: table(Math.cos),
      sines: table(Math.sin),
      codes: { type: 'uint8', dims: [vocabulary, width / 32, 16], data: codes },
      scales: scaled([vocabulary, width / 32], 6, 0.05),
    },
    nodes: [
      node('ReduceSum', ['attention_mask', 'one'], ['lengths'], { keepdims: 0 }),
      node('Sub', ['lengths', 'one'], ['ends']),
      node('Cast', ['ends'], ['last'], { to: 6 }),
      node('Shape', ['attention_mask'], ['columns'], { start: 1 }),
      node('Cast', ['columns'], ['total'], { to: 6 }),
      ...(shortLength ? byLength : [node('Identity', ['cosines'], ['chosen'])]),
      node('Mod', ['input_ids', 'kinds'], ['rows']),
      node('Gather', ['embedding', 'rows'], ['x']),
      node('MatMul', ['x', 'projection'], ['qkv']),
      node(
        'com.microsoft.GroupQueryAttention',
        ['qkv', '', '', 'past_key_values.0.key', 'past_key_values.0.value', 'last', 'total', 'chosen', 'sines'],
        ['attended', 'present.0.key', 'present.0.value'],
        { num_heads: heads, kv_num_heads: groups, do_rotary: 1 },
      ),
      node('Add', ['x', 'attended'], ['y']),
      node('com.microsoft.MatMulNBits', ['y', 'codes', 'scales'], ['logits'], {
        K: width,
        N: vocabulary,
        bits: 4,
        block_size: 32,
      }),
    ],
  });
}

export const promptOf = (length, vocabulary) =>
  Array.from(noise([length], 9).data, (value) => Math.floor(Math.abs(value) * (vocabulary - 1)));
