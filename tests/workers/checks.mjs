// What follows when a worker or a memory fails. Each check needs an engine of its own, in Node or in a page.
import { adder, expectAdds, noise, product } from '../api/models.mjs';
import { eventually, expectEqual } from '../support/expect.mjs';

const { bytes, expectRight } = product();
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

function expectMatch(error, pattern) {
  if (!pattern.test(error?.message)) throw new Error(`expected an error that matches ${pattern}, got: ${error}`);
}

/** It takes more than one run if the worker comes too late. */
async function firstError(session) {
  const x = noise([400, 515], 1);
  for (const end = Date.now() + 20_000; Date.now() < end; await pause(0)) {
    const error = await session.run({ x }).then(
      () => {},
      (reason) => reason,
    );
    if (error) return error;
  }
}

const losesMemory = (pattern) => async (ort) => {
  const session = await ort.InferenceSession.create(bytes);
  expectMatch(await firstError(session), pattern);
  expectMatch(await expectRight(session).catch((error) => error), pattern);
  // The lost model is still open, and must not be shared.
  const next = await eventually(async () => {
    const created = await ort.InferenceSession.create(bytes);
    await expectRight(created);
    return created;
  });
  await session.release();
  await expectRight(next);
  await next.release();
  expectEqual((await ort.memoryUsage()).cpuBytes < 20_000, true);
};

async function stopsProxy(ort) {
  ort.env.wasm.proxy = true;
  const [session, idle] = await Promise.all([bytes, adder()].map((model) => ort.InferenceSession.create(model)));
  const [error] = await Promise.all([firstError(session), pause(150).then(ort.memoryUsage)]);
  expectMatch(error, /the proxy's worker has stopped/);
  expectMatch(await expectAdds(idle).catch((error) => error), /the proxy's worker has stopped/);
  await Promise.all([session.release(), idle.release()]);
  expectEqual((await ort.memoryUsage()).cpuBytes, 0);
  ort.env.dunlin.assetPath = undefined;
  await expectRight(await ort.InferenceSession.create(bytes));
  expectEqual(ort.env.wasm.numThreads, 2);
}

/** Makes shared memories fail once their maxima pass `budget` in all. Gives the maxima granted. All is in MiB. */
function limitSharedMemory(budget) {
  const granted = [];
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [limits]) {
      if (!limits.shared) return new Memory(limits);
      const size = limits.maximum / 16;
      if (granted.reduce((sum, other) => sum + other, size) > budget) throw new RangeError('Out of memory');
      granted.push(size);
      return new Memory(limits);
    },
  });
  return granted;
}

/** Each has the fault of faults.mjs that it needs, if any. */
export const CHECKS = {
  'a trap in a pool worker fails the run, and the model loads again': {
    fault: 'trapInKernel',
    check: losesMemory(/memory is lost.*a worker trapped/),
  },

  "a trap on the caller's thread fails the run, and the model loads again": {
    async check(ort) {
      const { instantiate } = WebAssembly;
      WebAssembly.instantiate = async (...args) => {
        WebAssembly.instantiate = instantiate;
        const { exports } = await instantiate(...args);
        const advance = (...args) => {
          exports.__stack_pointer.value = -16;
          return exports.dn_wasm_advance(...args);
        };
        return { exports: { ...exports, dn_wasm_advance: advance } };
      };
      await losesMemory(/memory is lost.*(out of bounds|Out of bounds)/)(ort);
    },
  },

  'runs go on without a pool worker that ends between kernels': {
    fault: 'endWhenIdle',
    async check(ort) {
      const session = await ort.InferenceSession.create(bytes);
      for (let round = 0; round < 3; round++) await pause(50).then(() => expectRight(session));
    },
  },

  "all calls settle when the proxy's worker ends in silence": { fault: 'endProxy', check: stopsProxy },
  'all calls settle when one of its workers ends in silence': { fault: 'endBeforeRun', check: stopsProxy },
  'all calls settle when one of its workers traps, with the lock': { fault: 'trapWithLock', check: stopsProxy },
  "all calls settle when one of its workers traps in another's kernel": { fault: 'trapInHelper', check: stopsProxy },

  'where shared memory is refused, wasm runs on one thread and auto takes it': {
    async check(ort) {
      limitSharedMemory(0);
      for (const provider of ['wasm', { name: 'auto', among: ['wasm', 'js'] }]) {
        const session = await ort.InferenceSession.create(bytes, { executionProviders: [provider] });
        await expectRight(session);
        expectEqual([session.backend, session.handler.inspect().threads, ort.env.wasm.numThreads], ['wasm', 1, 1]);
      }
    },
  },

  'where addresses are scarce, large models take a share each, and then plain memory': {
    async check(ort) {
      const granted = limitSharedMemory(3500);
      const threads = [];
      const sessions = [];
      for (const columns of [2100, 2101, 2102, 2103]) {
        const large = product(2100, columns);
        sessions.push(await ort.InferenceSession.create(large.bytes));
        await large.expectRight(sessions.at(-1), 1);
        threads.push(sessions.at(-1).handler.inspect().threads);
      }
      expectEqual({ granted, threads }, { granted: [1024, 1024, 1024], threads: [2, 2, 2, 1] });
    },
  },
};

/** These take long, or show something only on JavaScriptCore. */
export const SLOW_CHECKS = {
  'the caller gives up on a pool worker that is killed in a kernel': {
    fault: 'endInKernel',
    check: losesMemory(/memory is lost.*stopped in the middle of its work/),
  },

  "all calls settle when one of the proxy's workers ends in silence, with the lock": {
    fault: 'endWithLock',
    check: stopsProxy,
  },

  "the proxy's workers use pages that the others have added": {
    async check(ort) {
      ort.env.wasm.proxy = true;
      const work = async ([depth, columns]) => {
        const model = product(depth, columns);
        const session = await ort.InferenceSession.create(model.bytes);
        for (let rows = 1; rows < 5000; rows *= 4) {
          await session.run({ x: noise([rows, depth], 1) });
          await model.expectRight(session, 3);
        }
      };
      await Promise.all(
        [
          [515, 301],
          [130, 700],
          [900, 64],
        ].map(work),
      );
      expectEqual(ort.env.wasm.numThreads, 2);
    },
  },
};

/** `assetPath` has the package's files, with the check's fault planted. */
export async function runCheck(ort, name, assetPath) {
  ort.env.wasm.numThreads = 2;
  ort.env.dunlin.assetPath = assetPath;
  await { ...CHECKS, ...SLOW_CHECKS }[name].check(ort);
}
