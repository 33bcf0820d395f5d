// Times one entry of the catalogue on both engines, in turns. Runs in a page.
import { model, node } from '../../tests/support/onnx.mjs';
import { check, median, repeat } from '../timing.mjs';
import { CATALOGUE } from './catalogue.mjs';
import { reseed } from './draw.mjs';

const AGREEMENT = 'l2 1e-4';

function graphOf(name, size) {
  reseed();
  const entry = CATALOGUE[name](size);
  if (!Array.isArray(entry)) return entry;
  const [tensors, attributes, types = ['float32']] = entry;
  const names = tensors.map((tensor, i) => (tensor ? `x${i}` : ''));
  const named = (keep) => Object.fromEntries(tensors.flatMap((it, i) => (it && keep(it) ? [[names[i], it]] : [])));
  const outputs = Object.fromEntries(types.map((type, i) => [`y${i}`, [type]]));
  return {
    inputs: named(({ isWeight }) => !isWeight),
    weights: named(({ isWeight }) => isWeight),
    outputs,
    nodes: [node(name.split(',')[0], names, Object.keys(outputs), attributes)],
  };
}

/** A function that runs the graph once. */
async function open(script, graph, sessions) {
  const ort = await import(script);
  ort.env.wasm.numThreads = 1;
  const fed = Object.entries(graph.inputs);
  const inputs = Object.fromEntries(fed.map(([name, { type, dims }]) => [name, [type, dims]]));
  const session = await ort.InferenceSession.create(model({ ...graph, inputs }), { executionProviders: ['wasm'] });
  sessions.push(session);
  const feeds = Object.fromEntries(fed.map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]));
  return () => session.run(feeds);
}

/** Each engine's best round's median, in milliseconds. It throws unless their outputs agree. */
export async function measure({ scripts, name, size, rounds, milliseconds }) {
  const [graph, sessions, runs, best] = [graphOf(name, size), [], {}, {}];
  try {
    for (const [engine, script] of Object.entries(scripts)) runs[engine] = await open(script, graph, sessions);
    check(await runs.dunlin(), await runs.peer(), AGREEMENT);
    for (let round = 0; round < rounds; round++) {
      for (const [engine, run] of Object.entries(runs)) {
        const { times } = await repeat(run, { runs: 1, milliseconds });
        best[engine] = Math.min(best[engine] ?? Infinity, median(times));
      }
    }
    return best;
  } finally {
    for (const session of sessions) await session.release();
  }
}
