// A model's chat template, which writes a conversation as the text that the model was trained on.
import { Template } from '@huggingface/jinja';
import { checkKind } from '../base/checks.js';
import { failure } from '../base/platform.js';
import type { Folder } from './folder.js';
import type { Message } from './options.js';

type Token = string | { content: string } | null;

export interface TokenizerConfig {
  chat_template?: string | { name: string; template: string }[];
  [token: `${string}_token`]: Token | undefined;
}

export const textOf = (token?: Token): string | undefined => (typeof token === 'string' ? token : token?.content);

function checkMessages(messages: readonly Message[]): void {
  checkKind('messages', 'a list of { role, content }, with one at least', Array.isArray(messages) && messages.length);
  for (const [index, message] of messages.entries()) {
    checkKind(`the role of message ${index}`, 'a string', typeof message?.role === 'string');
    checkKind(`the content of message ${index}`, 'a string', typeof message.content === 'string');
  }
}

export class ChatTemplate {
  private constructor(
    private readonly template: Template,
    private readonly specialTokens: object,
  ) {}

  static async read(folder: Folder, config: TokenizerConfig): Promise<ChatTemplate> {
    const given = (await folder.text('chat_template.jinja')) ?? config.chat_template;
    const source = Array.isArray(given) ? given.find(({ name }) => name === 'default')?.template : given;
    if (!source) throw new Error(`${folder.url} has no chat template, so its model was not trained to chat`);
    const tokens = Object.entries(config).filter(([name]) => name.endsWith('_token'));
    try {
      return new ChatTemplate(new Template(source), Object.fromEntries(tokens.map(([name, it]) => [name, textOf(it)])));
    } catch (cause) {
      throw failure(`cannot read the chat template in ${folder.url}`, cause);
    }
  }

  /** The prompt, which ends where the assistant's turn begins. */
  render(messages: readonly Message[], variables?: object): string {
    checkMessages(messages);
    try {
      return this.template.render({ ...this.specialTokens, add_generation_prompt: true, ...variables, messages });
    } catch (cause) {
      throw failure("the model's chat template refuses these messages", cause);
    }
  }
}
