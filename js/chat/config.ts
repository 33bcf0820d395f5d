// What a folder's configuration files say of its model. onnxruntime-genai's builder writes genai_config.json, and
// transformers writes config.json and generation_config.json.
import type { GenerateOptions } from '../index.js';
import type { Folder } from './folder.js';

interface Search {
  do_sample?: boolean;
  temperature?: number;
  top_k?: number;
  top_p?: number;
  min_p?: number;
  repetition_penalty?: number;
}

interface Model {
  eos_token_id?: number | number[];
  context_length?: number;
  max_position_embeddings?: number;
  n_positions?: number;
  text_config?: Model;
  decoder?: { filename?: string };
}

export interface ModelConfig {
  file: string;
  maxLength: number;
  stopTokens: number[];
  /** As the model's authors recommend. */
  sampling: GenerateOptions;
}

/** transformers.js's 4-bit export, which runs on every back end. */
const DEFAULT_FILE = 'onnx/model_q4.onnx';

/** The defaults are those of transformers, in which a `top_k` of 0 means all. */
function samplingOf(search: Search): GenerateOptions {
  const { do_sample, temperature, top_k = 50, top_p, min_p, repetition_penalty } = search;
  const draw = { temperature: temperature ?? 1, topK: top_k || Infinity, topP: top_p ?? 1, minP: min_p ?? 0 };
  return { ...(do_sample && draw), repetitionPenalty: repetition_penalty ?? 1 };
}

async function readFiles(folder: Folder): Promise<[Model, Search & Model]> {
  const genai = await folder.json<{ model?: Model; search?: Search }>('genai_config.json');
  if (genai) return [genai.model ?? {}, genai.search ?? {}];
  const model = (await folder.json<Model>('config.json')) ?? {};
  return [{ ...model.text_config, ...model }, (await folder.json<Search>('generation_config.json')) ?? {}];
}

export async function readConfig(folder: Folder): Promise<ModelConfig> {
  const [model, search] = await readFiles(folder);
  return {
    file: model.decoder?.filename ?? DEFAULT_FILE,
    maxLength: model.context_length ?? model.max_position_embeddings ?? model.n_positions ?? Infinity,
    stopTokens: [search.eos_token_id ?? model.eos_token_id ?? []].flat(),
    sampling: samplingOf(search),
  };
}
