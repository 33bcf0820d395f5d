// The loop that people write for onnxruntime-web, around Optimum's merged decoder. `generate` replaces all of it.

/** @typedef {import('dunlin').Tensor} Tensor */

/** @param {Float32Array} values */
function argmax(values) {
  let best = 0;
  for (let i = 1; i < values.length; i++) if (values[i] > values[best]) best = i;
  return best;
}

/**
 * Greedy tokens, for as long as the caller takes them.
 * @param {Pick<typeof import('dunlin'), 'Tensor'>} ort
 * @param {import('dunlin').InferenceSession} decoder
 * @param {Record<string, Tensor>} source `encoder_hidden_states` and `encoder_attention_mask`
 */
export async function* decodeByHand(ort, decoder, source) {
  const token = new ort.Tensor('int64', [0], [1, 1]);
  const hasCache = new ort.Tensor('bool', [false], [1]);
  /** @type {Record<string, Tensor>} */
  const caches = {};
  for (const { name, shape } of decoder.inputMetadata) {
    if (name.startsWith('past_key_values')) caches[name] = new ort.Tensor('float32', [], [1, +shape[1], 0, +shape[3]]);
  }
  try {
    for (;;) {
      const { logits, ...presents } = await decoder.run({
        input_ids: token,
        use_cache_branch: hasCache,
        ...source,
        ...caches,
      });
      for (const [name, present] of Object.entries(presents)) {
        const past = name.replace('present', 'past_key_values');
        // The attention over the source has a cache that never changes, and comes back empty after the first step.
        const unchanged = present.dims[0] === 0;
        (unchanged ? present : caches[past]).dispose();
        if (!unchanged) caches[past] = present;
      }
      const next = argmax(/** @type {Float32Array} */ (await logits.getData(true)));
      token.data[0] = BigInt(next);
      hasCache.data[0] = 1;
      yield next;
    }
  } finally {
    for (const cache of Object.values(caches)) cache.dispose();
  }
}
