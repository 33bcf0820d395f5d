// Assertions for checks that run in pages as well as in Node.

const show = (value) =>
  JSON.stringify(value, (_, item) => {
    if (typeof item === 'bigint') return `${item}n`;
    if (typeof item === 'number' && !Number.isFinite(item)) return String(item);
    return ArrayBuffer.isView(item) ? Array.from(item) : item;
  });

/** Compares by content. A typed array equals a list of the same elements. */
export function expectEqual(actual, expected) {
  if (show(actual) !== show(expected)) throw new Error(`expected ${show(expected)}, got ${show(actual)}`);
}

/** The relative L2 error must be under the tolerance. */
export function expectClose(actual, expected, tolerance = 1e-5) {
  expectEqual(actual.length, expected.length);
  let [difference, size] = [0, 0];
  for (let i = 0; i < expected.length; i++) {
    difference += (actual[i] - expected[i]) ** 2;
    size += expected[i] ** 2;
  }
  const error = Math.sqrt(difference / size);
  if (!(error < tolerance)) throw new Error(`the relative error is ${error}, above ${tolerance}`);
}

/** The promise must reject with an Error whose message matches every pattern. A trap does not count. */
export async function expectError(promise, ...patterns) {
  const error = await promise.then(
    () => 'no error',
    (reason) => reason,
  );
  const trapped = error instanceof WebAssembly.RuntimeError || error?.cause instanceof WebAssembly.RuntimeError;
  if (error instanceof Error && !trapped && patterns.every((pattern) => pattern.test(error.message))) return;
  throw new Error(`expected an Error that matches ${patterns.join(' and ')}, got: ${error}`);
}

/** Waits for `check` to stop throwing, and throws what it last did if that takes too long. */
export async function eventually(check, milliseconds = 20_000) {
  for (const end = Date.now() + milliseconds; ; ) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
    await new Promise((resume) => setTimeout(resume, 50));
  }
}
