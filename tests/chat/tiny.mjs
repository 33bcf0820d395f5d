// A tiny Llama's folder, with a tokenizer of single bytes and a chat template. Its words mean nothing.
import { readFileSync } from 'node:fs';

const SOURCE = 'tests/generation/tiny-llama-int4-cpu';
const ASCII = Array.from({ length: 94 }, (_, index) => String.fromCharCode(33 + index));
/** Byte-level spellings: a space, a line feed, a tab, a return, and the two bytes of "é". */
const VOCABULARY = ['<s>', '</s>', ...'ĠĊĉčÃ©', ...ASCII.filter((letter) => !'`~^|$%'.includes(letter))];
const BYTE_LEVEL = { type: 'ByteLevel', add_prefix_space: false, use_regex: false };

export const TEMPLATE =
  '{{ bos_token }}{% for message in messages %}' +
  "{% if message.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}" +
  '{{ message.role[0] }}: {{ message.content }}{{ eos_token }}{% endfor %}' +
  '{% if add_generation_prompt %}a: {{ opening }}{% endif %}';

export const TINY_CHAT = {
  ...Object.fromEntries(
    ['model.onnx', 'model.onnx.data', 'genai_config.json'].map((name) => [name, readFileSync(`${SOURCE}/${name}`)]),
  ),
  'chat_template.jinja': TEMPLATE,
  'tokenizer_config.json': JSON.stringify({ bos_token: '<s>', eos_token: { content: '</s>' } }),
  'tokenizer.json': JSON.stringify({
    added_tokens: [0, 1].map((id) => ({ id, content: VOCABULARY[id], special: true, normalized: false })),
    normalizer: null,
    pre_tokenizer: BYTE_LEVEL,
    post_processor: null,
    decoder: BYTE_LEVEL,
    model: { type: 'BPE', vocab: Object.fromEntries(VOCABULARY.map((text, id) => [text, id])), merges: [] },
  }),
};

/** The tokens of a text in byte-level spelling. */
export const tokensOf = (text) => text.match(/<\/?s>|./gu).map((piece) => VOCABULARY.indexOf(piece));

/** Options that make the model say this, and end its turn. */
export function saying(text) {
  const script = tokensOf(`${text}</s>`);
  return {
    processLogits(logits) {
      logits.fill(-Infinity)[script.shift()] = 0;
    },
  };
}
