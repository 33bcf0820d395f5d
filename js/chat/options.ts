// What `Chat` takes and reports.
import type { GenerateOptions, InferenceSession } from '../index.js';

export interface Message {
  /** 'system', 'user', 'assistant', or another that the model's template knows. */
  role: string;
  content: string;
}

/** The session's options, in which `cache` is on and the back end is 'auto' by default. */
export interface ChatOptions extends InferenceSession.SessionOptions {
  /** The .onnx file's path in the folder. By default, the one that genai_config.json names, or onnx/model_q4.onnx. */
  file?: string;
}

/** Those of `generate`. The defaults for sampling are the model's own. */
export interface ReplyOptions extends Omit<GenerateOptions, 'context' | 'stopTokens'> {
  /** The reply ends before the first of these strings. */
  stop?: string | readonly string[];
  /** A JSON Schema. The reply is one JSON value that meets it. */
  schema?: object;
  /** More variables for the chat template, such as `tools` or `enable_thinking`. */
  templateVariables?: object;
}

export interface ReplyReport {
  /** The whole conversation's, with its template. */
  promptTokens: number;
  completionTokens: number;
  /** 'length' if `maxTokens` cut it short. Undefined while it goes on, and if it failed or was left. */
  finishReason?: 'stop' | 'length';
}
