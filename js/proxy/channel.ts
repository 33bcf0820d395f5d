// Calls between the page and the proxy's worker, in both directions. Every ArrayBuffer in a message is handed over.

type Methods = Record<string, (...args: never[]) => unknown>;
export type Message = { id: number } & ({ method: string; args: never[] } | { value: unknown } | { error: unknown });

function buffersIn(value: unknown): ArrayBuffer[] {
  if (value instanceof ArrayBuffer) return [value];
  return typeof value === 'object' && value ? Object.values(value).flatMap(buffersIn) : [];
}

export class Channel<Remote extends Methods> {
  private readonly waiting = new Map<number, { resolve(value: unknown): void; reject(error: unknown): void }>();
  private count = 0;
  private failure: Error | undefined;

  /** `onWaiting` hears whether any call has yet to be answered. */
  constructor(
    private readonly post: (message: Message, transfer: ArrayBuffer[]) => void,
    private readonly local: Methods,
    private readonly onWaiting?: (isWaiting: boolean) => void,
  ) {}

  async call<Name extends keyof Remote & string>(
    method: Name,
    ...args: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    if (this.failure) throw this.failure;
    const id = this.count++;
    this.send({ id, method, args: args as never[] });
    this.onWaiting?.(true);
    try {
      const value = await new Promise((resolve, reject) => this.waiting.set(id, { resolve, reject }));
      return value as Awaited<ReturnType<Remote[Name]>>;
    } finally {
      this.waiting.delete(id);
      this.onWaiting?.(this.waiting.size > 0);
    }
  }

  async receive(message: Message): Promise<void> {
    const { id } = message;
    if ('value' in message) return this.waiting.get(id)?.resolve(message.value);
    if ('error' in message) return this.waiting.get(id)?.reject(message.error);
    try {
      this.send({ id, value: await this.local[message.method]?.(...message.args) });
    } catch (error) {
      this.sendError(id, error);
    }
  }

  /** Fails every call, now and from now on. */
  close(failure: Error): void {
    this.failure = failure;
    for (const { reject } of this.waiting.values()) reject(failure);
  }

  /** One that cannot be cloned goes as its text, since the call must have an answer. */
  private sendError(id: number, error: unknown): void {
    try {
      this.post({ id, error }, []);
    } catch {
      this.post({ id, error: new Error((error as Error | undefined)?.message ?? String(error)) }, []);
    }
  }

  private send(message: Message): void {
    this.post(message, buffersIn(message));
  }
}
