// A model's inputs and outputs, as the file declares them.
import type { InferenceSession, Tensor } from 'onnxruntime-common';
import { quoted } from '../base/text.js';
import { MAPPING, SEQUENCE, STRING, TYPE_BY_CODE } from '../base/types.js';
import { PORT, type Pointer } from './abi.js';
import type { Runtime } from './runtime.js';

type Overrides = NonNullable<InferenceSession.SessionOptions['freeDimensionOverrides']>;

export interface Port {
  readonly name: string;
  readonly metadata: InferenceSession.TensorValueMetadata;
  /** An input with an initializer. */
  readonly optional: boolean;
  /** The `dn_type`s of a map's keys and values. */
  readonly keyType: number;
  readonly itemType: number;
  /** The axes whose size `freeDimensionOverrides` has fixed. */
  readonly fixed: readonly { axis: number; name: string; size: number }[];
}

const OTHER_TYPES: Record<number, string> = { [STRING]: 'string', [SEQUENCE]: 'sequence', [MAPPING]: 'map' };

function readPort(runtime: Runtime, port: Pointer, overrides: Overrides): Port {
  const field = (offset: number): number => runtime.word(port + offset);
  const fixed: Port['fixed'][number][] = [];
  const shape = runtime.readDims(field(PORT.dims), field(PORT.rank) | 0).map((declared, axis) => {
    if (declared >= 0) return declared;
    const name = runtime.string(runtime.word(field(PORT.dimNames) + 4 * axis));
    if (!name || !Object.hasOwn(overrides, name)) return name;
    const size = overrides[name] as number;
    fixed.push({ axis, name, size });
    return size;
  });
  const name = runtime.string(field(PORT.name));
  const code = field(PORT.type);
  const type = (TYPE_BY_CODE.get(code)?.name ?? OTHER_TYPES[code] ?? 'undefined') as Tensor.Type;
  const metadata = { name, isTensor: (code < SEQUENCE) as true, type, shape };
  const optional = (field(PORT.hasDefault) & 0xff) !== 0;
  return { name, metadata, optional, keyType: field(PORT.keyType), itemType: field(PORT.itemType), fixed };
}

/** `portAt` gives each `dn_port`, and null after the last. */
export function readPorts(runtime: Runtime, portAt: (index: number) => Pointer, overrides?: Overrides): Port[] {
  const ports: Port[] = [];
  for (let port = portAt(0); port; port = portAt(ports.length)) ports.push(readPort(runtime, port, overrides ?? {}));
  return ports;
}

export function checkFixedAxes({ fixed }: Port, { dims }: Tensor): void {
  for (const { axis, name, size } of fixed) {
    if (dims[axis] === size) continue;
    throw new Error(
      `the shape is [${dims}], but freeDimensionOverrides sets ${quoted(name)} (axis ${axis}) to ${size}`,
    );
  }
}
