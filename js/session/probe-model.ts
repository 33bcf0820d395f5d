// Writes the small models with which a back end is checked, and runs them. The numbers are those of onnx.proto.
import type { SessionOptions } from '../base/options.js';
import type { AnyGpu } from '../gpu/runner.js';
import type { Handler } from '../host/handler.js';
import type { Host } from '../host/host.js';
import { acquireModel } from '../load/jobs.js';

const varint = (value: number): number[] => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >> 7)]);
const int = (field: number, value: number): number[] => [...varint(field << 3), ...varint(value)];
const message = (field: number, ...parts: number[][]): number[] => [
  (field << 3) | 2,
  ...varint(parts.flat().length),
  ...parts.flat(),
];
/** For ASCII. An AudioWorklet has no TextEncoder. */
const text = (field: number, value: string): number[] =>
  message(
    field,
    Array.from(value, (letter) => letter.charCodeAt(0)),
  );

export const TYPE_CODES = { float32: 1, uint8: 2, float16: 10 };
export type ProbeType = keyof typeof TYPE_CODES;
const port = (field: number, name: string, type: ProbeType): number[] =>
  message(field, text(1, name), message(2, message(1, int(1, TYPE_CODES[type]))));

/** Each value's name is one letter. Only MatMulNBits is not of the standard. */
export type ProbeNode = [operator: string, inputs: string, output: string, attributes?: Record<string, number>];

function writeNode([operator, inputs, output, attributes = {}]: ProbeNode): number[] {
  return message(
    1,
    ...Array.from(inputs, (name) => text(1, name)),
    text(2, output),
    text(4, operator),
    ...Object.entries(attributes).map(([name, value]) => message(5, text(1, name), int(3, value), int(20, 2))),
    text(7, operator === 'MatMulNBits' ? 'com.microsoft' : ''),
  );
}

/** Its output is `y`, in float32. */
export function writeModel(nodes: ProbeNode[], inputs: Record<string, { type: string }>): Uint8Array {
  const ports = Object.entries(inputs).map(([name, { type }]) => port(11, name, type as ProbeType));
  return Uint8Array.from([
    ...message(7, ...nodes.map(writeNode), ...ports, port(12, 'y', 'float32')),
    ...message(8, int(2, 23)),
    ...message(8, text(1, 'com.microsoft'), int(2, 1)),
  ]);
}

export async function withSession<T>(
  host: Host,
  gpu: AnyGpu | undefined,
  model: Uint8Array,
  options: SessionOptions,
  use: (session: Handler) => Promise<T>,
): Promise<T> {
  const shared = await acquireModel(host, model, {});
  try {
    const session = await shared.model.createSession(gpu, options, async () => {});
    return await use(session).finally(() => session.dispose());
  } finally {
    await shared.release();
  }
}
