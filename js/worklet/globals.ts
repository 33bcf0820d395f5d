// As much of each global that an AudioWorklet lacks as Dunlin uses. scripts/bundle.mjs binds these names within the
// bundle, so the worklet's own scope stays as it is.

export const performance = { now: Date.now };
export const navigator = {};

/** There are no timers, so an idle memory waits for the next model for as long as the worklet lasts. */
export const setTimeout = (): number => 0;
export const clearTimeout = (): void => {};

/** There is no way to wait for a task either, so a long load or Loop does not give the thread back. */
export class MessageChannel {
  readonly port1 = { onmessage: (): void => {}, close: (): void => {} };
  readonly port2 = { postMessage: (): void => this.port1.onmessage() };
}

export class URL {
  constructor() {
    throw new Error("an AudioWorklet cannot download: post it the model's bytes");
  }
}

/** Only a caller's signal could end a load early, and a caller has none here. */
export class AbortController {
  readonly signal = { throwIfAborted: (): void => {} };
  abort(): void {}
}

const toBytes = (text: string): string[] => encodeURIComponent(text).match(/%..|./g) ?? [];

export class TextEncoder {
  encode(text: string): Uint8Array {
    return Uint8Array.from(toBytes(text), (byte) =>
      byte.length > 1 ? Number.parseInt(byte.slice(1), 16) : byte.charCodeAt(0),
    );
  }
}

export class TextDecoder {
  decode(bytes: Uint8Array): string {
    const escaped = Array.from(bytes, (byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
    try {
      return decodeURIComponent(escaped);
    } catch {
      // It is not UTF-8, so only its ASCII can be trusted.
      return Array.from(bytes, (byte) => (byte < 0x80 ? String.fromCharCode(byte) : '\ufffd')).join('');
    }
  }
}
