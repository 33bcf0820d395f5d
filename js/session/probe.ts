// The known-answer check that `auto` puts a back end through.
import { Tensor } from 'onnxruntime-common';
import { failure } from '../base/platform.js';
import type { AnyGpu } from '../gpu/runner.js';
import type { Host } from '../host/host.js';
import { acquireModel } from '../load/jobs.js';

// Just enough protobuf for a model whose every part is under 128 bytes. The numbers are those of onnx.proto.
const int = (field: number, value: number): number[] => [field << 3, value];
const message = (field: number, ...parts: number[][]) => [(field << 3) | 2, parts.flat().length, ...parts.flat()];
/** For ASCII. This runs on import, and an AudioWorklet has no TextEncoder. */
const text = (field: number, value: string): number[] =>
  message(
    field,
    Array.from(value, (letter) => letter.charCodeAt(0)),
  );
const floats = (field: number, name: string) => message(field, text(1, name), message(2, message(1, int(1, 1))));
const node = (operator: string, inputs: string[], output: string): number[] =>
  message(1, ...inputs.map((name) => text(1, name)), text(2, output), text(4, operator));

/** y = softmax(x x) */
const MODEL = Uint8Array.from([
  ...message(7, node('MatMul', ['x', 'x'], 'p'), node('Softmax', ['p'], 'y'), floats(11, 'x'), floats(12, 'y')),
  ...message(8, int(2, 13)),
]);
/** The products are near 1,800 and differ by less than 1, which a GPU that computes in half floats cannot see. */
const QUESTION = [30, 30.01, 29.99, 30.005];
const ANSWER = [0.32079, 0.67921, 0.32083, 0.67917];
const TOLERANCE = 1e-3;

const trusted = new WeakSet<object>();

async function ask(host: Host, gpu?: AnyGpu): Promise<Float32Array> {
  const shared = await acquireModel(host, MODEL, {});
  try {
    const session = await shared.model.createSession(gpu, {}, async () => {});
    try {
      const { y } = await session.run({ x: new Tensor('float32', QUESTION, [2, 2]) });
      return y?.data as Float32Array;
    } finally {
      await session.dispose();
    }
  } finally {
    await shared.release();
  }
}

/** A back end that has passed is not asked again. */
export async function checkAnswer(host: Host, gpu?: AnyGpu): Promise<void> {
  const subject = gpu ?? host;
  if (trusted.has(subject)) return;
  try {
    const given = await ask(host, gpu);
    const isRight = ANSWER.every((value, i) => Math.abs(value - (given[i] as number)) < TOLERANCE);
    if (!isRight) throw new Error(`it gave [${given}] for [${ANSWER}]`);
  } catch (cause) {
    throw failure('it failed a known-answer check', cause);
  }
  trusted.add(subject);
}
