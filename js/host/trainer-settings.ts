// A trainer's options, in the form and the order that src/wasm/training.c reads.
import type { Settings } from '../base/training.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';

export function withSettings<T>(runtime: Runtime, settings: Settings, use: (settings: Pointer) => T): T {
  const blocks: Pointer[] = [];
  const place = (data: ArrayBufferView): Pointer => {
    const block = runtime.allocate(data.byteLength);
    blocks.push(block);
    runtime.heap.bytes.set(new Uint8Array(data.buffer), block);
    return block;
  };
  const text = (name: string): Pointer => place(new TextEncoder().encode(`${name}\0`));
  const toNumber = (value: Settings[number] = 0): number => {
    if (typeof value === 'number') return value;
    return place(value instanceof Float32Array ? value : Uint32Array.from([...value.map(text), 0]));
  };
  try {
    return use(place(Float64Array.from(settings, toNumber)));
  } finally {
    for (const block of blocks) runtime.c.free(block);
  }
}
