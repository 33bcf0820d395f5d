// Watches a page's calls to WebGL.

/** Resolves to the calls that `action` makes of the methods named, in order, as `[name, ...arguments]`. */
export async function callsOf(names, action) {
  const { prototype } = WebGL2RenderingContext;
  const originals = Object.fromEntries(names.map((name) => [name, prototype[name]]));
  const calls = [];
  for (const name of names) {
    prototype[name] = function (...parameters) {
      calls.push([name, ...parameters]);
      return originals[name].apply(this, parameters);
    };
  }
  try {
    await action();
  } finally {
    Object.assign(prototype, originals);
  }
  return calls;
}

export const drawsOf = async (action) => (await callsOf(['drawArraysInstanced'], action)).length;

/** The reasons for which a session's kernels are on the CPU. */
export const reasonsForCpu = (session) =>
  session.placement().flatMap(({ device, reason }) => (device === 'cpu' ? [reason] : []));
