// A run stops when it needs an operator on text, or one of the user's. A script that loads on demand answers it.
import { importAsset } from '../base/assets.js';
import type { Operators } from '../base/options.js';
import { printable } from '../base/text.js';
import type answer from '../operators/index.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { AnswerCall } from '../wasm/slices.js';
import { readValue, writeValue } from '../wasm/values.js';

/** A model is shared by its content, so it may have been loaded for a session that had more operators. */
export function checkSupplied(runtime: Runtime, model: Pointer, operators: Operators = {}): void {
  const missing: string[] = [];
  for (let index = 0; runtime.c.dn_wasm_supplied_operator(model, index); index++) {
    const name = runtime.string(runtime.c.dn_wasm_supplied_operator(model, index));
    if (!Object.hasOwn(operators, name)) missing.push(printable(name));
  }
  if (!missing.length) return;
  throw new Error(
    `the model uses operators that are not supported: ${missing.join(', ')}. The session option \`operators\` can supply them`,
  );
}

export function answerCalls(runtime: Runtime, session: Pointer, operators: Operators = {}): AnswerCall {
  const caller = { runtime, session, operators: { ...operators }, readValue, writeValue, attributes: new Map() };
  let script: typeof answer | undefined;
  const go = async (call: Pointer): Promise<void> => {
    script ??= await importAsset<typeof answer>('dunlin-operators.js');
    return script(caller, call);
  };
  return () => {
    const call = runtime.c.dn_wasm_call(session);
    return call ? go(call >>> 0) : undefined;
  };
}
