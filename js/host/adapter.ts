// Carries a LoRA adapter into the core.
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';

/** As `dn_session_set_adapter` takes it. */
export interface Adapter {
  buffer: ArrayBuffer;
  alpha: number;
}

export function setAdapter(runtime: Runtime, session: Pointer, adapter: Adapter | null): void {
  const bytes = new Uint8Array(adapter?.buffer ?? []);
  const copy = adapter ? runtime.allocate(bytes.length || 1) : 0;
  runtime.heap.bytes.set(bytes, copy);
  const status = runtime.c.dn_session_set_adapter(session, copy, bytes.length, adapter?.alpha ?? 0, runtime.error);
  runtime.c.free(copy);
  runtime.check(status);
}
