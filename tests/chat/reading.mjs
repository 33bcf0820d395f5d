// Trained SmolLM2 reads a fixed text, by hand, on any engine. Runs in a page.
import { Tokenizer } from '../../node_modules/@huggingface/tokenizers/dist/tokenizers.mjs';

const FOLDER = '/.cache/chat/smollm2';
const TEXT = `The dunlin is a small wading bird that breeds in the far north and spends the winter on the coast. When the
tide goes out, thousands of them spread across the mud and probe it for worms and snails, moving their bills up and down
like the needle of a sewing machine. When the water returns, they gather on a bank of shingle and sleep until it falls again.
A flock in flight seems to be a single animal. It turns from dark to white as the birds show their backs and then their
bellies, and no one bird appears to lead it. People once thought that the birds must share their thoughts. Film has since
shown that a turn starts with a few birds and travels through the flock as a wave, and that each bird watches the wave come and
is ready for it. A falcon finds it hard to pick one bird out of such a crowd, which is probably why they fly that way.
In spring the birds put on weight, grow a black patch on the belly, and leave for the tundra. The female lays four eggs in a
hollow in the grass, and both parents sit on them for about three weeks. The chicks can walk and feed themselves within a day of
hatching. Their mother usually leaves first, their father a little later, and the young birds find the way south by themselves.
Counts made over fifty years show that fewer of them now come to the estuaries of the west, partly because the winters have
become mild enough for them to stay further east.`;

const json = async (name) => (await fetch(`${FOLDER}/${name}`)).json();

export async function tokensOfText() {
  return new Tokenizer(await json('tokenizer.json'), await json('tokenizer_config.json')).encode(TEXT).ids;
}

/** Gives `read(tokens, past)`, whose result has the logits, and the past for the next call. */
export async function openReader(ort, options) {
  const externalData = [{ path: 'model.onnx.data', data: `${FOLDER}/model.onnx.data` }];
  const session = await ort.InferenceSession.create(`${FOLDER}/model.onnx`, { externalData, ...options });
  const { num_key_value_heads, head_size } = (await json('genai_config.json')).model.decoder;
  const empty = new ort.Tensor('float32', [], [1, num_key_value_heads, 0, head_size]);
  const names = session.inputNames.filter((name) => name.startsWith('past'));
  const row = (values) => new ort.Tensor('int64', values, [1, values.length]);
  return async (tokens, past = Object.fromEntries(names.map((name) => [name, empty]))) => {
    const attention_mask = row(Array(past[names[0]].dims[2] + tokens.length).fill(1));
    const outputs = await session.run({ input_ids: row(tokens), attention_mask, ...past });
    const presents = names.map((name) => [name, outputs[name.replace('past_key_values', 'present')]]);
    return { logits: outputs.logits, past: Object.fromEntries(presents) };
  };
}

export function perplexity({ data, dims: [, , width] }, tokens) {
  let surprise = 0;
  for (let i = 1; i < tokens.length; i++) {
    const row = data.subarray((i - 1) * width, i * width);
    surprise += Math.log(row.reduce((sum, logit) => sum + Math.exp(logit - row[tokens[i]]), 0));
  }
  return Math.exp(surprise / (tokens.length - 1));
}
