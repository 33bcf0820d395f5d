// Browsers look for finished work when a page sends them something, and otherwise on a timer: every 2 ms in Chromium,
// and every 100 ms in Firefox. So while a result is awaited, this keeps asking.
import { node } from '../base/platform.js';

/** For this long after a submit, each question follows the last one's answer. That is the bound on the CPU's time. */
const EAGER_MS = 16;
/** After that, or while other submits prompt the browser anyway, it rests between them. */
const REST_MS = 4;

export class Poller {
  private waits = 0;
  private eagerUntil = 0;
  private isPolling = false;
  private wake: (() => void) | undefined;

  constructor(private readonly device: GPUDevice) {}

  /** Dawn polls by itself in Node. */
  async during<T>(wait: Promise<T>): Promise<T> {
    this.waits++;
    this.eagerUntil = performance.now() + EAGER_MS;
    this.wake?.();
    if (!this.isPolling && !node) this.poll();
    try {
      return await wait;
    } finally {
      this.waits--;
    }
  }

  private async poll(): Promise<void> {
    const { device } = this;
    this.isPolling = true;
    while (this.waits) {
      device.pushErrorScope('validation');
      await device.popErrorScope().catch(() => this.rest());
      if (!this.waits || (this.waits === 1 && performance.now() < this.eagerUntil)) continue;
      await this.rest();
      if (this.waits) device.queue.submit([]);
    }
    this.isPolling = false;
  }

  private rest(): Promise<void> {
    return new Promise((resume) => {
      this.wake = resume;
      setTimeout(resume, REST_MS);
    });
  }
}
