// The known-answer check that `auto` puts a back end through.
import { Tensor } from 'onnxruntime-common';
import { failure } from '../base/platform.js';
import type { AnyGpu } from '../gpu/runner.js';
import type { Host } from '../host/host.js';
import { type ProbeNode, withSession, writeModel } from './probe-model.js';

const NODES: ProbeNode[] = [
  ['MatMul', 'xx', 'p'],
  ['Softmax', 'p', 'y'],
];
/** The products are near 1,800 and differ by less than 1, which a GPU that computes in half floats cannot see. */
const QUESTION = [30, 30.01, 29.99, 30.005];
const ANSWER = [0.32079, 0.67921, 0.32083, 0.67917];
const TOLERANCE = 1e-3;

const trusted = new WeakSet<object>();

async function ask(host: Host, gpu?: AnyGpu): Promise<Float32Array> {
  const feeds = { x: new Tensor('float32', QUESTION, [2, 2]) };
  const { y } = await withSession(host, gpu, writeModel(NODES, feeds), { precision: 'exact' }, (session) =>
    session.run(feeds),
  );
  return y?.data as Float32Array;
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
