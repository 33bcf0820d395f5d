// The page's worker. It opens and times models, so that a long run never freezes the page and can be stopped.
import { importPath, offer } from '../workers.js';

/** @type {typeof import('dunlin')} */
const { InferenceSession, listBackends, Tensor } = await importPath('dist/dunlin.mjs');

const TIMING_MS = 500;
const MAX_RUNS = 100;

/** @typedef {import('../page.js').ModelFiles} Files */
/** @typedef {import('dunlin').InferenceSession} Session */

/**
 * Floats are random. Integers are 1, which serves as a token, a mask and an index.
 * @param {import('dunlin').Tensor.Type} type
 * @param {number[]} dims
 */
function madeUpTensor(type, dims) {
  const length = dims.reduce((count, size) => count * size, 1);
  const randomHalf = () => 0x3800 + Math.random() * 0x400;
  if (type === 'float16') return new Tensor(type, new Uint16Array(length).map(randomHalf), dims);
  const value = type.startsWith('float') ? Math.random : () => (type === 'bool' ? 0 : 1);
  return new Tensor(type, Array.from({ length }, value), dims);
}

/**
 * @template T
 * @param {Files} files
 * @param {import('dunlin').InferenceSession.SessionOptions} options
 * @param {(session: Session) => Promise<T>} use
 */
async function withSession({ file, externalData }, options, use) {
  const session = await InferenceSession.create(file, { externalData, ...options });
  return use(session).finally(() => session.release());
}

/**
 * The first run's time and the median of the rest, with a profile of some more.
 * @param {Session} session
 * @param {number[][]} shapes one for each input
 */
async function measure(session, shapes) {
  const feeds = Object.fromEntries(
    session.inputMetadata.map(({ name, type }, i) => [name, madeUpTensor(type, shapes[i])]),
  );
  const times = [];
  let results;
  const deadline = performance.now() + TIMING_MS;
  do {
    const start = performance.now();
    results = await session.run(feeds);
    times.push(performance.now() - start);
  } while (times.length < 2 || (times.length <= MAX_RUNS && performance.now() < deadline));

  const [first, ...warm] = times;
  session.startProfiling();
  for (let i = 0; i < warm.length / 4; i++) await session.run(feeds);
  const outputs = Object.entries(results).map(([name, { type, dims }]) => ({ name, type, shape: dims }));
  return {
    first,
    median: warm.sort((a, b) => a - b)[warm.length >> 1],
    kernels: session.endProfiling().kernels,
    outputs,
  };
}

export const functions = {
  listBackends,

  /**
   * The model's ports, and the names of the files that it did not ask for.
   * @param {Files} files
   */
  describe(files) {
    const read = new Set();
    return withSession(
      files,
      { executionProviders: ['auto'], onProgress: ({ file }) => read.add(file) },
      async (session) => ({
        inputs: session.inputMetadata,
        outputs: session.outputMetadata,
        unused: files.externalData.map(({ path }) => path).filter((name) => !read.has(name)),
      }),
    );
  },

  /** @type {(files: Files, backend: string, shapes: number[][]) => ReturnType<typeof measure>} */
  time: (files, backend, shapes) =>
    withSession(files, { executionProviders: [backend] }, (session) => measure(session, shapes)),
};
offer(functions);
