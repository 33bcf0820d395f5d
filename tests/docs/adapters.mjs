// The samples of adapters.md, in the form that scripts.mjs describes.
import { generate, InferenceSession } from 'dunlin';
import { expectEqual } from '../support/expect.mjs';

const [MODEL, ADAPTER] = ['tests/generation/tiny-llama-int4-cpu', 'tests/adapters/llama-int4-cpu'];
const MODEL_FILES = { 'model.onnx': `${MODEL}/model.onnx`, 'model.onnx.data': `${MODEL}/model.onnx.data` };

const tokensOf = (session, prompt, maxTokens) => Array.fromAsync(generate(session, prompt, { maxTokens }));

export const ADAPTER_SCRIPTS = {
  'adapters.md: Trainer.create': {
    files: MODEL_FILES,
    given() {
      // It falls back to wasm. A software GPU would spend seconds on the shaders.
      delete Navigator.prototype.gpu;
      return { examples: Array(40).fill([5, 9, 20, 7]) };
    },
    async check({ session, config }) {
      expectEqual([await tokensOf(session, [5], 3), config.r], [[9, 20, 7], 8]);
    },
  },

  'adapters.md: adapter_config.json': {
    files: {
      ...MODEL_FILES,
      'poet/adapter_model.safetensors': `${ADAPTER}/adapter_model.safetensors`,
      'poet/adapter_config.json': `${ADAPTER}/adapter_config.json`,
    },
    async given() {
      const { prompt, tokens } = await (await fetch(`${ADAPTER}/expected.json`)).json();
      const session = await InferenceSession.create('model.onnx', { precision: 'exact' });
      return { session, write: async () => expectEqual(await tokensOf(session, prompt, tokens.length), tokens) };
    },
    async check({ session }) {
      const [{ prompt, tokens }] = await (await fetch(`${MODEL}/expected.json`)).json();
      expectEqual(await tokensOf(session, prompt, tokens.length), tokens);
    },
  },
};
