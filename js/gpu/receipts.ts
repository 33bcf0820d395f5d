// Proves that command buffers have run.
//
// WebKit can drop one and report success, and a reused buffer would then give the previous run's answer. So each
// stretch of work has a new serial number, which each of its command buffers copies into a word of its own. Those words
// come back with the results.
import type { Read } from './buffers.js';
import { USAGE } from './buffers.js';

const WORDS = 4096;

export class Receipts {
  /** How many command buffers the present stretch has. */
  count = 0;

  private readonly source: GPUBuffer;
  private readonly signed: GPUBuffer;
  /** Shared, so that no receipt left in a staging buffer can pass for a later one. */
  private static readonly serial = new Uint32Array(1);

  constructor(private readonly device: GPUDevice) {
    const usage = USAGE.copySource | USAGE.copyTarget;
    this.source = device.createBuffer({ size: 4, usage });
    this.signed = device.createBuffer({ size: 4 * WORDS, usage });
  }

  restart(): void {
    this.count = 0;
  }

  /** Ends a command buffer, the stretch's `index`th. It may be recorded ahead of its stretch. */
  sign(encoder: GPUCommandEncoder, index: number): void {
    encoder.copyBufferToBuffer(this.source, 0, this.signed, 4 * (index % WORDS), 4);
  }

  /** Before `count` more are submitted. */
  expect(count: number): void {
    const { serial } = Receipts;
    if (!this.count) {
      serial[0] = (serial[0] as number) + 1;
      this.device.queue.writeBuffer(this.source, 0, serial);
    }
    this.count += count;
  }

  /** Gives the read that checks the stretch. One with no work is signed by the encoder that copies the results out. */
  collect(encoder: GPUCommandEncoder): Read {
    if (!this.count) {
      this.sign(encoder, 0);
      this.expect(1);
    }
    const [serial] = Receipts.serial;
    const take = (data: Uint8Array): void => {
      const words = new Uint32Array(data.buffer, data.byteOffset, data.length / 4);
      if (words.some((word) => word !== serial)) throw new Error('it dropped some of its commands');
    };
    return { buffer: this.signed, bytes: 4 * Math.min(this.count, WORDS), take };
  }

  destroy(): void {
    this.source.destroy();
    this.signed.destroy();
  }
}
