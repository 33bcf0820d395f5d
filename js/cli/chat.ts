// `dunlin chat`: a conversation in the terminal. Each line of the input is one turn.
import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { printableLines } from '../base/text.js';
import { Chat, type Message, type ReplyOptions } from '../chat/index.js';
import { env } from '../index.js';
import { useDiskCache } from './disk-cache.js';
import { oneLine, readAs, withProgress } from './terminal.js';

interface ChatFlags {
  backend: string;
  threads?: number;
  file?: string;
  system?: string;
  schema?: string;
  maxTokens?: number;
  temperature?: number;
  seed?: number;
  json?: boolean;
}

const HELP =
  'Type a message. /undo takes back the last turn, and /clear all of them. Ctrl-C stops a reply; Ctrl-D ends.';

function open(model: string, { backend, threads, file }: ChatFlags): Promise<Chat> {
  if (threads) env.wasm.numThreads = threads;
  useDiskCache();
  return withProgress((progress) =>
    Chat.create(existsSync(model) ? resolve(model) : model, {
      executionProviders: [backend],
      file,
      onProgress: ({ file, loaded, total }) => progress(`reading ${basename(file)}`, loaded / (total || loaded || 1)),
    }),
  );
}

async function replyOptions({ schema, maxTokens, temperature, seed }: ChatFlags): Promise<ReplyOptions> {
  const parsed = schema && (await readAs(schema, (file) => JSON.parse(new TextDecoder().decode(file))));
  return { schema: parsed, maxTokens, seed, temperature };
}

/** A model's text must not steer the terminal. Tabs are harmless, and code has them. */
const show = (text: string): unknown => process.stdout.write(text.split('\t').map(printableLines).join('\t'));

class Conversation {
  private readonly opening: Message[];
  private turns: Message[] = [];
  private replying: AbortController | undefined;

  constructor(
    private readonly chat: Chat,
    private readonly options: ReplyOptions,
    private readonly flags: ChatFlags,
  ) {
    this.opening = flags.system === undefined ? [] : [{ role: 'system', content: flags.system }];
  }

  async take(line: string): Promise<void> {
    if (line === '/clear') this.turns = [];
    else if (line === '/undo') this.turns = this.turns.slice(0, -2);
    else if (line) await this.answer({ role: 'user', content: line });
  }

  /** False if there is no reply to stop. */
  interrupt(): boolean {
    this.replying?.abort();
    return this.replying !== undefined;
  }

  /** A turn is kept if any of its reply came. */
  private async answer(question: Message): Promise<void> {
    this.replying = new AbortController();
    const { signal } = this.replying;
    let content = '';
    try {
      for await (const piece of this.chat.reply([...this.opening, ...this.turns, question], {
        ...this.options,
        signal,
      })) {
        content += piece;
        if (!this.flags.json) show(piece);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.replying = undefined;
      if (content) this.turns.push(question, { role: 'assistant', content });
      if (content && !this.flags.json) show('\n');
    }
    if (this.flags.json) show(`${JSON.stringify({ content, ...this.chat.report })}\n`);
  }
}

export async function chat(model: string, flags: ChatFlags): Promise<void> {
  const options = await replyOptions(flags);
  const conversation = new Conversation(await open(model, flags), options, flags);
  const isTyped = process.stdin.isTTY;
  const lines = createInterface({ input: process.stdin, output: isTyped ? process.stderr : undefined });
  lines.on('SIGINT', () => conversation.interrupt() || lines.close());
  if (isTyped) console.error(HELP);
  lines.prompt();
  for await (const line of lines) {
    await conversation.take(line.trim()).catch((error) => {
      // A person can try another message. A script's later lines would rest on a turn that is missing.
      if (!isTyped) throw error;
      console.error(`dunlin: ${oneLine(error.message)}`);
    });
    if (isTyped) lines.prompt();
  }
}
