// What must hold of the choice of a token on every back end. It runs in pages too. `ort` is the package.
import { expectClose, expectEqual } from '../support/expect.mjs';
import { model, node } from '../support/onnx.mjs';
import { take } from './decoding.mjs';

/** A decoder with no cache, whose logits are always these. */
export function steady(logits) {
  const table = { type: 'float32', dims: [1, 1, logits.length], data: Float32Array.from(logits) };
  return model({
    inputs: { input_ids: ['int32', [1, 'length']] },
    outputs: { logits: ['float32'] },
    weights: { table, zero: { type: 'float32', dims: [], data: Float32Array.of(0) } },
    nodes: [
      node('Cast', ['input_ids'], ['reals'], { to: 1 }),
      node('Min', ['reals', 'zero'], ['zeros']),
      node('ReduceSum', ['zeros'], ['nothing']),
      node('Add', ['table', 'nothing'], ['logits']),
    ],
  });
}

export const waves = (count) => Array.from({ length: count }, (_, i) => 3 * Math.sin(i * i));

async function withSession(ort, logits, options, work) {
  const session = await ort.InferenceSession.create(steady(logits), options);
  await work((prompt, settings, count) => take(ort.generate(session, prompt, settings), count));
  await session.release();
}

/** Each takes the package, the session's options, and choices.json. */
export const CHOICE_CHECKS = {
  "log-probabilities are transformers', after the bias, the penalty and the cuts": (
    ort,
    options,
    { vocabulary, prompt, cases },
  ) =>
    withSession(ort, waves(vocabulary), options, async (run) => {
      for (const { settings, likeliest, least } of cases) {
        const [made] = await run(prompt, { ...settings, logProbs: 6, seed: 1 }, 1);
        expectEqual(
          made.likeliest.map(({ token }) => token),
          likeliest.map(([token]) => token),
        );
        expectClose(
          made.likeliest.map(({ logProb }) => logProb),
          likeliest.map(([, logProb]) => logProb),
        );
        expectEqual(made.logProb > least - 1e-4, true);
        if (!settings.temperature) expectEqual([made.token, made.logProb], Object.values(made.likeliest[0]));
      }
    }),

  'the penalties follow the tokens that are made': (ort, options) => {
    const [logits, prompt] = [
      [2, 1.93, -0.2, 1.11, -0.37],
      [0, 2, 2],
    ];
    const [repetitionPenalty, presencePenalty, frequencyPenalty] = [1.25, 0.31, 0.47];
    const expected = [];
    const score = (logit, token) => {
      const count = expected.filter((made) => made === token).length;
      const factor = count || prompt.includes(token) ? repetitionPenalty : 1;
      return (logit < 0 ? logit * factor : logit / factor) - count * frequencyPenalty - (count ? presencePenalty : 0);
    };
    while (expected.length < 20) expected.push(logits.map(score).indexOf(Math.max(...logits.map(score))));
    const settings = { repetitionPenalty, presencePenalty, frequencyPenalty };
    return withSession(ort, logits, options, async (run) => {
      expectEqual(new Set(expected).size, logits.length);
      expectEqual(await run(prompt, settings, 20), expected);
      expectEqual(await run(prompt, { ...settings, processLogits: () => {} }, 20), expected);
      expectEqual(
        (await run(prompt, { ...settings, topK: 1, logProbs: 2 }, 20)).map(({ token }) => token),
        expected,
      );
    });
  },

  'processLogits sees the penalised logits and all the tokens, and may change the logits later': (ort, options) =>
    withSession(ort, [4, 3, 2, 1], options, async (run) => {
      const seen = [];
      async function processLogits(logits, tokensSoFar) {
        seen.push([[...logits], tokensSoFar]);
        await new Promise((resume) => setTimeout(resume));
        logits.fill(-Infinity, 0, 2);
      }
      const logitBias = new Map([[3n, 0.5]]);
      expectEqual(await run([0], { processLogits, repetitionPenalty: 2, logitBias }, 2), [2, 3]);
      expectEqual(seen, [
        [[2, 3, 2, 1.5], [0]],
        [
          [2, 3, 1, 1.5],
          [0, 2],
        ],
      ]);
    }),

  'a token with a bias of -Infinity is never drawn': (ort, options) =>
    withSession(ort, [9, 0, 9, 0], options, async (run) => {
      const made = await run(
        [0],
        { logitBias: { 0: -Infinity, 2: -Infinity }, temperature: 1, seed: 2, logProbs: 9 },
        12,
      );
      expectEqual([...new Set(made.map(({ token }) => token))].sort(), [1, 3]);
      expectEqual(
        made[0].likeliest.map(({ token }) => token),
        [1, 3],
      );
    }),
};
