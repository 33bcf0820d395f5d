// Faults to plant in the workers. Each runs in a worker, ahead of its script, and so can refer to nothing outside itself.

/** What the faults are made of. It too runs in the worker. */
function tools() {
  const port = globalThis.process?.getBuiltinModule('node:worker_threads').parentPort ?? self;

  /** Ends the worker, with no error event. */
  function vanish() {
    globalThis.process?.exit();
    self.onerror = () => true;
    self.close();
    throw new Error('never reported');
  }

  /** Puts `replace(exports)` over the exports of each instance. */
  function patch(replace) {
    const patched = ({ exports }) => ({ exports: { ...exports, ...replace(exports) } });
    WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
      construct: (Instance, args) => patched(new Instance(...args)),
    });
  }

  /** Calls an export with its stack outside the memory, so that the first function that uses one traps. */
  const withoutStack =
    (exports, name) =>
    (...args) => {
      exports.__stack_pointer.value = -16;
      return exports[name](...args);
    };

  const sleep = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);

  return { port, vanish, patch, withoutStack, sleep };
}

const trapIn = (name) => `({ patch, withoutStack }) => patch((c) => ({ ${name}: withoutStack(c, '${name}') }))`;

const WORKER = 'dunlin-worker.js';
const PROXY = 'dunlin-proxy.js';

/** For each, the script and what is done to it. */
export const FAULTS = {
  trapInKernel: [WORKER, trapIn('dn_engine_serve')],
  trapInHelper: [WORKER, trapIn('dn_wasm_help')],
  // It waits, so that the proxy's thread is stuck on the lock by then.
  trapWithLock: [
    WORKER,
    ({ patch, withoutStack, sleep }) =>
      patch((c) => ({
        dn_wasm_advance(...args) {
          sleep(300);
          withoutStack(c, 'dn_wasm_advance')(...args);
        },
      })),
  ],
  endBeforeRun: [WORKER, ({ patch, vanish }) => patch(() => ({ dn_wasm_lock: vanish }))],
  endInKernel: [
    WORKER,
    ({ patch, withoutStack, vanish }) =>
      patch((c) => ({
        dn_engine_serve(...args) {
          try {
            withoutStack(c, 'dn_engine_serve')(...args);
          } catch {
            vanish();
          }
        },
      })),
  ],
  endWhenIdle: [WORKER, ({ patch, vanish }) => patch(() => ({ dn_engine_serve: vanish }))],
  endWithLock: [WORKER, ({ patch, vanish, sleep }) => patch(() => ({ dn_wasm_advance: () => vanish(sleep(300)) }))],
  endProxy: [
    PROXY,
    ({ port, vanish }) => port.addEventListener('message', ({ data }) => data.method === 'run' && vanish()),
  ],
};

/** The text to put before the script that a fault is for. */
export const prelude = (fault) => `(${fault})((${tools})());\n`;
