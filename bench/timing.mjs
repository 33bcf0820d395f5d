// What the benchmarks share. Runs in browsers and in Node.
import { argmax, shapeMismatch, valueMismatch } from '../tests/conformance/sample.mjs';

export const DECODED_TOKENS = 32;

export const isDecoder = (session) => session.inputNames.some((name) => name.startsWith('past_key_values'));

export function check(outputs, expected, tolerance) {
  for (const [name, wanted] of Object.entries(expected)) {
    const why = shapeMismatch(outputs[name], wanted) ?? valueMismatch(outputs[name], wanted, tolerance);
    if (why) throw new Error(`output "${name}" ${why}`);
  }
}

/** Greedy decoding, with each step's caches fed to the next. */
export async function decode(ort, session, firstFeeds) {
  const feeds = { ...firstFeeds };
  const tokens = [];
  while (tokens.length < DECODED_TOKENS) {
    const { logits, ...caches } = await session.run(feeds);
    tokens.push(argmax(logits.data));
    feeds.input_ids = new ort.Tensor('int64', [tokens.at(-1)], [1, 1]);
    if (feeds.position_ids) {
      const position = feeds.attention_mask.size;
      feeds.position_ids = new ort.Tensor('int64', [position], [1, 1]);
      feeds.attention_mask = new ort.Tensor('int64', Array(position + 1).fill(1), [1, position + 1]);
    }
    for (const [name, cache] of Object.entries(caches)) {
      const past = name.replace('present', 'past_key_values');
      if (feeds[past] !== firstFeeds[past]) feeds[past].dispose();
      feeds[past] = cache;
    }
  }
  for (const [name, last] of Object.entries(feeds)) if (last !== firstFeeds[name]) last.dispose();
  return tokens;
}

/** Calls `run` with 0, 1, 2... until both minimums are met. Resolves to each call's time and the last result. */
export async function repeat(run, { runs, milliseconds }) {
  const times = [];
  let last;
  for (const end = performance.now() + milliseconds; times.length < runs || performance.now() < end; ) {
    const start = performance.now();
    last = await run(times.length);
    times.push(performance.now() - start);
  }
  return { times, last };
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
