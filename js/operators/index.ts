// The script that answers a run's calls: for the operators on text, and for the user's own.
import type { Tensor } from 'onnxruntime-common';
import type { Attributes, Operator, Operators } from '../base/options.js';
import { failure } from '../base/platform.js';
import type { Pointer } from '../wasm/abi.js';
import type { Runtime } from '../wasm/runtime.js';
import type { readValue, writeValue } from '../wasm/values.js';
import { TEXT_OPERATORS } from './text.js';

/** As src/wasm/calls.c asserts. */
const CALL = { operator: 0, node: 4, opset: 8, inputCount: 12, outputCount: 16, inputs: 20, outputs: 24 } as const;
const ATTRIBUTE = { name: 0, ints: 4, floats: 16, strings: 28, tensor: 40, graph: 44, isList: 52, size: 56 } as const;

/** A session. It brings its own functions, so that the tensors are of the class that its user has. */
interface Caller {
  runtime: Runtime;
  session: Pointer;
  operators: Operators;
  readValue: typeof readValue;
  writeValue: typeof writeValue;
  /** Those that have been read, by their address. */
  attributes: Map<Pointer, Attributes>;
}

/** A `DN_LIST` starts with its items' address and their count. */
function readList<T>(runtime: Runtime, list: Pointer, itemSize: number, read: (item: Pointer) => T): T[] {
  return Array.from({ length: runtime.word(list + 4) }, (_, i) => read(runtime.word(list) + i * itemSize));
}

function readAttribute({ runtime, readValue }: Caller, attribute: Pointer): Attributes[string] {
  const tensor = runtime.word(attribute + ATTRIBUTE.tensor);
  if (tensor) return readValue(runtime, tensor);
  if (runtime.word(attribute + ATTRIBUTE.graph)) throw new Error('an operator of your own cannot have a subgraph');
  const view = new DataView(runtime.heap.buffer);
  const lists = [
    readList(runtime, attribute + ATTRIBUTE.strings, 4, (at) => runtime.string(runtime.word(at))),
    readList(runtime, attribute + ATTRIBUTE.floats, 4, (at) => view.getFloat32(at, true)),
    readList(runtime, attribute + ATTRIBUTE.ints, 8, (at) => runtime.readDims(at, 1)[0] as number),
  ];
  const values = lists.find(({ length }) => length) ?? [];
  return view.getUint8(attribute + ATTRIBUTE.isList) || values.length !== 1 ? values : values[0];
}

function attributesOf(caller: Caller): Attributes {
  const { runtime, session, attributes } = caller;
  const list = runtime.c.dn_wasm_call_attributes(session) >>> 0;
  const entry = (at: Pointer) => [runtime.string(runtime.word(at + ATTRIBUTE.name)), readAttribute(caller, at)];
  if (!attributes.has(list)) attributes.set(list, Object.fromEntries(readList(runtime, list, ATTRIBUTE.size, entry)));
  return attributes.get(list) as Attributes;
}

export default async function answer(caller: Caller, call: Pointer): Promise<void> {
  const { runtime, operators, readValue, writeValue } = caller;
  const field = (offset: number): number => runtime.word(call + offset);
  const [operator, name] = [runtime.string(field(CALL.operator)), runtime.string(field(CALL.node))];
  const outputCount = field(CALL.outputCount);
  try {
    const inputs = Array.from({ length: field(CALL.inputCount) }, (_, i) => {
      const input = runtime.word(field(CALL.inputs) + 4 * i);
      return (input ? readValue(runtime, input) : undefined) as Tensor;
    });
    const compute = (TEXT_OPERATORS.get(operator) ?? operators[operator]) as Operator;
    const outputs = [
      await compute(inputs, attributesOf(caller), { name, opset: field(CALL.opset), outputCount }),
    ].flat();
    if (outputs.length < outputCount)
      throw new Error(`it has ${outputCount} outputs, and its function gave ${outputs.length}`);
    for (let i = 0; i < outputCount; i++) {
      const output = writeValue(runtime, outputs[i] as Tensor);
      runtime.heap.words[(field(CALL.outputs) >>> 2) + i] = output;
    }
  } catch (cause) {
    throw failure(`node "${name}" (${operator.split('.').pop()})`, cause);
  }
}
